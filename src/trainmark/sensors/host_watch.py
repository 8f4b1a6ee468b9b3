"""All the sensors of one host over time, and their summary."""

import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trainmark.schema.readings import GpuReading, HostReading
from trainmark.sensors import load
from trainmark.sensors.gpu_watch import GpuWatch, measured, open_meter
from trainmark.sensors.meter import POWER_CAP, POWER_OR_HEAT, GpuIdentity, SensorError
from trainmark.sensors.pauses import Pause, PauseWatch
from trainmark.sensors.rapl import Rapl
from trainmark.sensors.series import Series, Span

# Cards refresh their energy about this often, and give errors when asked much faster.
PERIOD_SECONDS = 0.1
_SELDOM = 5
_SHORTEST_POWER_SECONDS = 2.5


@dataclass(frozen=True)
class Watch:
    """Start sampling. Answered by `Watching`."""

    pids: tuple[int, ...]
    cores: tuple[int, ...]
    gpus: tuple[GpuIdentity, ...]


@dataclass(frozen=True)
class Watching:
    pass


@dataclass(frozen=True)
class Mark:
    """Read every sensor now, at the edge of a turn. Answered by `Watching`."""


@dataclass(frozen=True)
class Summarise:
    """Answered by a `HostReading` of these windows alone.

    A host of servers knows no windows, and sums up all the time that it watched.
    """

    starts: tuple[float, ...]
    ends: tuple[float, ...]


@dataclass(frozen=True)
class FindPauses:
    """After `Summarise`. Answered by the `Pauses` of these windows."""

    starts: tuple[float, ...]
    ends: tuple[float, ...]


@dataclass(frozen=True)
class Pauses:
    windows: tuple[Pause, ...]


class HostWatch:
    def __init__(self, order: Watch, clock: Callable[[], float] = time.perf_counter) -> None:
        self._order, self._clock, self._rounds = order, clock, 0
        self._gpus: list[GpuWatch] = []
        self._unseen: list[GpuReading] = []
        for identity in order.gpus:
            try:
                self._gpus.append(GpuWatch(open_meter(identity)))
            except SensorError as error:
                missing = {"joules": str(error), "peak_used_bytes": str(error)}
                self._unseen.append(GpuReading(id=identity.pci, card=identity.pci, missing=missing))
        self._rapl: Rapl | None = None
        self._usage = load.usage(frozenset(order.pids))
        self._energy, self._busy = (
            Series(self._cpu_joules),
            Series(lambda: load.busy_seconds(order.cores)),
        )
        self._own, self._resident = (
            Series(self._own_seconds),
            Series(lambda: self._usage.resident_bytes),
        )
        self._cpu_start = time.process_time()
        self._queued = load.queue_seconds(load.group_members(order.pids))
        self.pauses = PauseWatch(order.pids, PERIOD_SECONDS, clock)

    def sample(self, everything: bool = False) -> None:
        self.pauses.look(loader_stopped=self._usage.any_stopped and not everything)
        due = [series for gpu in self._gpus for series in gpu.often]
        if everything or not self._rounds % _SELDOM:
            due += [self._energy, self._busy, self._resident, self._own]
            due += [series for gpu in self._gpus for series in gpu.seldom]
        self._rounds += 1
        for series in due:
            series.sample(self._clock)
        self.pauses.rest()

    def summarise(self, spans: Sequence[Span]) -> HostReading:
        spans = spans or [(self._own.times[0], self._clock())]
        self.sample(everything=True)
        seconds = sum(end - start for start, end in spans)
        figures, missing = measured(
            cpu_joules=lambda: self._cpu_energy(spans),
            cpu_load=lambda: self._busy.rise(spans) / seconds,
            other_load=lambda: max(0, self._busy.rise(spans) - self._own.rise(spans)) / seconds,
            peak_resident_bytes=lambda: max(self._resident.during(spans)),
        )
        gpus = (*(gpu.summarise(spans, self._order.pids) for gpu in self._gpus), *self._unseen)
        return HostReading(
            host=socket.gethostname(),
            seconds=seconds,
            sampler_cpu_seconds=time.process_time() - self._cpu_start,
            gpus=gpus,
            missing=missing,
            warnings=tuple(self._warnings(seconds, figures.get("other_load", 0), gpus)),
            **figures,
        )

    def _warnings(self, seconds: float, others: float, gpus: Sequence[GpuReading]) -> list[str]:
        warnings = [warning for gpu in self._gpus for warning in gpu.warnings]
        cores, waits = len(self._order.cores), load.queue_seconds(self._usage.pids)
        queued = sum(wait - self._queued.get(thread, 0) for thread, wait in waits.items())
        if load.is_crowded(others, queued / seconds, cores, seconds):
            warnings.append(f"other work kept {others:.1f} of {cores} cores busy")
        if seconds < _SHORTEST_POWER_SECONDS and any(gpu.joules for gpu in gpus):
            warnings.append(f"power over less than {_SHORTEST_POWER_SECONDS} s is only rough")
        for gpu in gpus:
            if gpu.other_processes:
                warnings.append(f"other work was using {gpu.id}")
            # Training at the power cap is what a sound card does.
            if reasons := set(gpu.throttled_by or ()) - {POWER_CAP, POWER_OR_HEAT}:
                warnings.append(f"{gpu.id} was throttled: {', '.join(sorted(reasons))}")
        return warnings

    def _cpu_joules(self) -> float:
        self._rapl = self._rapl or Rapl()
        return self._rapl.joules()

    def _cpu_energy(self, spans: Sequence[Span]) -> float:
        if (joules := self._energy.rise(spans)) <= 0:
            raise SensorError("the RAPL counters do not move")
        return joules

    def _own_seconds(self) -> float:
        self._usage = load.usage(load.group_members(self._order.pids))
        return self._usage.cpu_seconds + time.process_time()
