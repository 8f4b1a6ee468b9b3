"""AMD's cards, through AMD SMI, which ROCm installs."""

import contextlib
import functools
import os
import sys
from importlib import import_module
from typing import Any

from trainmark.sensors.meter import GpuIdentity, GpuMeter, SensorError, first_of

# An absent field is "N/A", or the largest number of its type.
_ABSENT = ("N/A", 2**16 - 1, 2**32 - 1, 2**64 - 1, None)


@functools.cache
def load_amdsmi() -> Any:
    sys.path.append(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/share/amd_smi")
    try:
        smi = import_module("amdsmi")
        smi.amdsmi_init()
    except Exception as error:  # A library that does not match its driver raises anything.
        raise SensorError(f"AMD SMI cannot be loaded: {error}") from None
    finally:
        sys.path.pop()
    return smi


class AmdMeter(GpuMeter):
    def __init__(self, smi: Any, identity: GpuIdentity) -> None:
        self._smi = smi
        handles = {
            self._get("gpu_device_bdf", h).lower(): h for h in self._get("processor_handles")
        }
        self.id = self.card = identity.pci.lower()
        if self.id not in handles:
            raise SensorError(f"AMD SMI has no device at {self.id}")
        self._device = self._card = handles[self.id]
        # A card of two dies reports the power of both on one, and 0 on the other.
        with contextlib.suppress(SensorError):
            serial = self._serial(self._device)
            dies = {pci: each for pci, each in handles.items() if self._serial(each) == serial}
            metered = [pci for pci, die in dies.items() if self._has_power(die)]
            if serial and len(dies) > 1 and len(metered) == 1:
                self.card, self._card, self.whole_card = metered[0], dies[metered[0]], True

    def name(self) -> str:
        return str(_field(self._get("gpu_asic_info", self._device), "market_name"))

    def watts(self) -> float:
        return self._power(self._card)

    def joules(self) -> float:
        counter = self._get("energy_count", self._card)
        count = _field(counter, "energy_accumulator", "power")
        return float(count * _field(counter, "counter_resolution")) / 1e6

    def used_bytes(self) -> int:
        return int(_field(self._get("gpu_vram_usage", self._device), "vram_used")) * 2**20

    def processes(self) -> dict[int, int | None]:
        running = self._get("gpu_process_list", self._device)
        held = {each["pid"]: each["memory_usage"]["vram_mem"] for each in running}
        # The list has every process with the driver open, on whichever device.
        return {pid: size for pid, size in held.items() if size}

    def utilisation(self) -> float:
        return float(_field(self._get("gpu_activity", self._device), "gfx_activity")) / 100

    def core_mhz(self) -> float:
        return self._clock(self._smi.AmdSmiClkType.GFX)

    def memory_mhz(self) -> float:
        return self._clock(self._smi.AmdSmiClkType.MEM)

    def celsius(self) -> float:
        places, now = self._smi.AmdSmiTemperatureType, self._smi.AmdSmiTemperatureMetric.CURRENT
        read = functools.partial(self._get, "temp_metric", self._device)
        return float(first_of(lambda: read(places.HOTSPOT, now), lambda: read(places.EDGE, now)))

    def throttles(self) -> frozenset[str]:
        is_throttled = _field(self._get("gpu_metrics_info", self._device), "throttle_status")
        return frozenset(["a power or thermal limit"] if is_throttled else [])

    def _clock(self, kind: Any) -> float:
        return float(_field(self._get("clock_info", self._device, kind), "clk", "cur_clk"))

    def _power(self, handle: Any) -> float:
        valid = {name: value for name, value in self._get("power_info", handle).items() if value}
        return float(_field(valid, "current_socket_power", "average_socket_power"))

    def _has_power(self, handle: Any) -> bool:
        with contextlib.suppress(SensorError):
            return self._power(handle) > 0
        return False

    def _serial(self, handle: Any) -> Any:
        return _field(self._get("gpu_board_info", handle), "product_serial")

    def _get(self, query: str, *arguments: Any) -> Any:
        try:
            return getattr(self._smi, f"amdsmi_get_{query}")(*arguments)
        except (self._smi.AmdSmiException, AttributeError) as error:
            raise SensorError(f"AMD SMI: {' '.join(str(error).split())}") from None


def _field(answer: dict[str, Any], *names: str) -> Any:
    """Releases and cards differ in which they fill in."""
    for name in names:
        if answer.get(name) not in _ABSENT:
            return answer[name]
    raise SensorError(f"AMD SMI gives no {names[0]}")
