"""One GPU's sensors over time, and their summary."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Collection, Sequence
from typing import Any

from trainmark.schema.readings import EnergyMethod, GpuReading
from trainmark.sensors.amd import AmdMeter, load_amdsmi
from trainmark.sensors.meter import GpuIdentity, GpuMeter, SensorError
from trainmark.sensors.nvidia import NvidiaMeter, load_nvml
from trainmark.sensors.series import Series, Span

_MOST_POINTS = 120
# Between the counter and integrated power: a gap to warn of, and one that condemns the counter.
_DISAGREEMENT, _BROKEN_COUNTER = 1.15, 2.0


def open_meter(identity: GpuIdentity) -> GpuMeter:
    if identity.vendor == "amd":
        return AmdMeter(load_amdsmi(), identity)
    return NvidiaMeter(load_nvml(), identity)


class GpuWatch:
    def __init__(self, meter: GpuMeter) -> None:
        self._meter = meter
        self._watts, self._joules = Series(meter.watts), Series(meter.joules)
        self._used, self._processes = Series(meter.used_bytes), Series(meter.processes)
        self._busy, self._heat = Series(meter.utilisation), Series(meter.celsius)
        self._core, self._memory = Series(meter.core_mhz), Series(meter.memory_mhz)
        self._throttles = Series(meter.throttles)
        self.often = [self._watts, self._joules]
        self.seldom = [self._used, self._processes, self._busy, self._heat]
        self.seldom += [self._core, self._memory, self._throttles]
        self.warnings: list[str] = []

    def summarise(self, spans: Sequence[Span], own: Collection[int]) -> GpuReading:
        meter = self._meter
        figures, missing = measured(
            name=meter.name,
            joules=lambda: self._energy(spans),
            peak_used_bytes=lambda: max(self._used.during(spans)),
            peak_process_bytes=lambda: _own_bytes(self._processes.during(spans), own),
            other_processes=lambda: _strangers(self._processes.during(spans), own),
            utilisation=lambda: statistics.fmean(self._busy.during(spans)),
            core_mhz=lambda: statistics.fmean(self._core.during(spans)),
            memory_mhz=lambda: statistics.fmean(self._memory.during(spans)),
            peak_celsius=lambda: max(self._heat.during(spans)),
            throttled_by=lambda: tuple(sorted(set().union(*self._throttles.during(spans)))),
        )
        if "joules" in figures:
            figures["joules"], figures["energy_method"] = figures["joules"]
        with contextlib.suppress(SensorError):
            watts = self._watts.during(spans)
            figures["watts"] = tuple(watts[:: 1 + len(watts) // _MOST_POINTS])
        return GpuReading(
            id=meter.id, card=meter.card, whole_card=meter.whole_card, missing=missing, **figures
        )

    def _energy(self, spans: Sequence[Span]) -> tuple[float, EnergyMethod]:
        found, missing = measured(
            counted=lambda: self._joules.rise(spans), summed=lambda: self._watts.integral(spans)
        )
        counted, summed = found.get("counted", 0), found.get("summed", 0)
        if any(later < earlier for earlier, later in itertools.pairwise(self._joules.values)):
            counted = 0
        if counted <= 0 and summed <= 0:
            raise SensorError(missing.get("summed", "the card reports no power"))
        gap = max(counted / summed, summed / counted) if counted > 0 and summed > 0 else 1
        if gap > _DISAGREEMENT:
            self.warnings.append(
                f"the energy counter of {self._meter.id} gave {counted:.4g} J, "
                f"and its power readings {summed:.4g} J"
            )
        if counted > 0 and gap < _BROKEN_COUNTER:
            return counted, "energy counter"
        return summed, "integrated power"


def measured(**figures: Callable[[], Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Those that can be had, and the reason for each of the others."""
    found, missing = {}, {}
    for name, compute in figures.items():
        try:
            found[name] = compute()
        except SensorError as error:
            missing[name] = str(error)
    return found, missing


def _own_bytes(samples: list[dict[int, int | None]], own: Collection[int]) -> int:
    peak = max(sum(size or 0 for pid, size in each.items() if pid in own) for each in samples)
    if not peak:
        raise SensorError("the driver lists none of the workers, as happens in a container")
    return peak


def _strangers(samples: list[dict[int, int | None]], own: Collection[int]) -> int:
    if any(pid in own for sample in samples for pid in sample):
        return max(sum(pid not in own for pid in sample) for sample in samples)
    # The ids are another namespace's, so only a surplus tells anything.
    if (surplus := max(map(len, samples)) - len(own)) <= 0:
        raise SensorError("the driver's process ids are not this container's")
    return surplus
