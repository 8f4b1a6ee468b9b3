"""NVIDIA's cards, through NVML."""

import contextlib
import functools
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from trainmark.sensors.meter import GpuIdentity, GpuMeter, SensorError, first_of

_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "software thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
}


@functools.cache
def load_nvml() -> Any:
    # On a host reached by SSH, a copy lies beside this package.
    sys.path.append(str(Path(__file__).parents[2]))
    try:
        nvml = import_module("pynvml")
    except ImportError:
        raise SensorError("nvidia-ml-py is not installed") from None
    finally:
        sys.path.pop()
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        raise SensorError(f"NVML: {error}") from None
    return nvml


class NvidiaMeter(GpuMeter):
    def __init__(self, nvml: Any, identity: GpuIdentity) -> None:
        self._nvml = nvml
        self._device = self._card = first_of(
            lambda: self._get("HandleByUUID", f"GPU-{identity.uuid}"),
            lambda: self._get("HandleByUUID", f"MIG-{identity.uuid}"),
            lambda: self._get("HandleByPciBusId", identity.pci),
        )
        with contextlib.suppress(SensorError):  # It is no MIG instance.
            self._card = self._get("DeviceHandleFromMigDeviceHandle", self._device)
            self.whole_card = True
        self.id, self.card = self._get("UUID", self._device), self._get("UUID", self._card)

    def name(self) -> str:
        return str(self._get("Name", self._device))

    def watts(self) -> float:
        return float(self._get("PowerUsage", self._card)) / 1000

    def joules(self) -> float:
        return float(self._get("TotalEnergyConsumption", self._card)) / 1000

    def used_bytes(self) -> int:
        return int(self._get("MemoryInfo", self._device).used)

    def processes(self) -> dict[int, int | None]:
        running = self._get("ComputeRunningProcesses", self._device)
        return {process.pid: process.usedGpuMemory for process in running}

    def utilisation(self) -> float:
        return float(self._get("UtilizationRates", self._device).gpu) / 100

    def core_mhz(self) -> float:
        return float(self._get("ClockInfo", self._card, self._nvml.NVML_CLOCK_SM))

    def memory_mhz(self) -> float:
        return float(self._get("ClockInfo", self._card, self._nvml.NVML_CLOCK_MEM))

    def celsius(self) -> float:
        return float(self._either("Temperature", "TemperatureV", self._nvml.NVML_TEMPERATURE_GPU))

    def throttles(self) -> frozenset[str]:
        bits = self._either("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
        return frozenset(reason for bit, reason in _THROTTLES.items() if bits & bit)

    def _either(self, query: str, renamed: str, *arguments: Any) -> Any:
        """Drivers differ in which of the two names they have."""
        return first_of(
            lambda: self._get(query, self._card, *arguments),
            lambda: self._get(renamed, self._card, *arguments),
        )

    def _get(self, query: str, *arguments: Any) -> Any:
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{query}")(*arguments)
        except (self._nvml.NVMLError, AttributeError) as error:
            raise SensorError(f"NVML: {error}") from None
