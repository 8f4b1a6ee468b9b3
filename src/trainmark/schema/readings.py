"""What a host's sensors saw during the timed windows. Part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal

EnergyMethod = Literal["energy counter", "integrated power"]


@dataclass(frozen=True, kw_only=True)
class GpuReading:
    """A figure that is None has its reason in `missing`."""

    id: str
    name: str | None = None
    # Devices with the same card share its power: MIG instances, or the dies of one package.
    card: str
    whole_card: bool = False
    joules: float | None = None
    energy_method: EnergyMethod | None = None
    # Evenly spaced over the timed windows.
    watts: tuple[float, ...] = ()
    # By everything on the device, and by the workers alone.
    peak_used_bytes: int | None = None
    peak_process_bytes: int | None = None
    utilisation: float | None = None
    core_mhz: float | None = None
    memory_mhz: float | None = None
    peak_celsius: float | None = None
    throttled_by: tuple[str, ...] | None = None
    other_processes: int | None = None
    missing: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class HostReading:
    host: str
    seconds: float
    cpu_joules: float | None = None
    # An earlier host of the record is the same machine, so their energy is one and the same.
    shares_cpu: bool = False
    # In cores, among those that the workers may use.
    cpu_load: float | None = None
    other_load: float | None = None
    peak_resident_bytes: int | None = None
    # What sampling itself cost.
    sampler_cpu_seconds: float | None = None
    gpus: tuple[GpuReading, ...] = ()
    missing: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
