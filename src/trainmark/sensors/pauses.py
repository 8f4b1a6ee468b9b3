"""The times at which a host's workers did not run: they were stopped, or the whole machine was."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from trainmark.sensors import load
from trainmark.sensors.series import Span

# A sampler that wakes later than this was not merely waiting for a core.
_LATE_SECONDS = 0.25


@dataclass(frozen=True)
class Pause:
    """Seconds of one window, each right to within the sampler's period."""

    certain: float = 0.0
    # The sampler or a loader stood still, and only the window's pace can show if training did.
    possible: float = 0.0


class PauseWatch:
    def __init__(
        self,
        pids: Collection[int],
        period: float,
        clock: Callable[[], float],
        usage: Callable[[frozenset[int]], load.Usage] = load.usage,
    ) -> None:
        self._pids, self._period, self._clock, self._usage = frozenset(pids), period, clock, usage
        self._looked = self._rested = clock()
        self._cpu_seconds = usage(self._pids).cpu_seconds
        self._certain: list[Span] = []
        self._possible: list[Span] = []

    def look(self, loader_stopped: bool) -> None:
        """What it finds is taken to hold since the look before."""
        now, usage = self._clock(), self._usage(self._pids)
        silence = (self._looked + self._period, now)
        overslept = now - self._rested > self._period + _LATE_SECONDS
        # A paused virtual machine may charge its pause to the processes that were running.
        idle = usage.cpu_seconds - self._cpu_seconds < (now - self._looked) / 2
        if usage.any_stopped:
            self._certain.append((self._looked, now))
        elif overslept and idle:
            self._certain.append(silence)
        elif loader_stopped:
            self._possible.append((self._looked, now))
        elif now - silence[0] > _LATE_SECONDS:
            self._possible.append(silence)
        self._looked, self._cpu_seconds = now, usage.cpu_seconds

    def rest(self) -> None:
        """The other sensors have been read. One of them may have hung, which is no pause."""
        self._rested = self._clock()

    def during(self, span: Span) -> Pause:
        return Pause(_overlap(self._certain, span), _overlap(self._possible, span))


def _overlap(spans: Sequence[Span], window: Span) -> float:
    return sum(max(0.0, min(end, window[1]) - max(start, window[0])) for start, end in spans)
