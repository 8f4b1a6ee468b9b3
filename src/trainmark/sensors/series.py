"""One sensor's samples, and what they come to over a set of windows."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from trainmark.sensors.meter import SensorError

# A window's start and end, on the host's monotonic clock.
Span = tuple[float, float]
# A sensor that was silent for longer cannot speak for that time.
_LONGEST_GAP_SECONDS = 5.0


class Series:
    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read
        self.times: list[float] = []
        self.values: list[Any] = []
        self._error = "it was never read"

    def sample(self, clock: Callable[[], float]) -> None:
        try:
            value = self._read()
        except Exception as error:  # No sensor may end a run.
            self._error = str(error) or type(error).__name__
        else:
            self.times.append(clock())
            self.values.append(value)

    def during(self, spans: Sequence[Span]) -> list[Any]:
        """Where the windows are too short to hold any, the one that comes next."""
        self._check_covers(spans)
        found = [value for span in spans for value in self.values[self._inside(span)]]
        following = min(bisect.bisect(self.times, spans[-1][0]), len(self.times) - 1)
        return found or [self.values[following]]

    def rise(self, spans: Sequence[Span]) -> float:
        """Of a counter."""
        self._check_covers(spans)
        return sum(self.at(end) - self.at(start) for start, end in spans)

    def integral(self, spans: Sequence[Span]) -> float:
        self._check_covers(spans)
        return sum(
            (after - before) * (self.at(before) + self.at(after)) / 2
            for span in spans
            for before, after in itertools.pairwise(
                [span[0], *self.times[self._inside(span)], span[1]]
            )
        )

    def at(self, time: float) -> float:
        index = bisect.bisect(self.times, time)
        if index in (0, len(self.times)):
            return float(self.values[max(0, index - 1)])
        (early, late), (first, second) = (
            each[index - 1 : index + 1] for each in (self.times, self.values)
        )
        return float(first + (second - first) * (time - early) / (late - early))

    def _inside(self, span: Span) -> slice:
        return slice(bisect.bisect(self.times, span[0]), bisect.bisect_left(self.times, span[1]))

    def _check_covers(self, spans: Sequence[Span]) -> None:
        if not (self.times and self.times[0] <= spans[0][0] and spans[-1][1] <= self.times[-1]):
            raise SensorError(self._error)
        for span in spans:
            inside = self._inside(span)
            around = self.times[max(0, inside.start - 1) : inside.stop + 1]
            if any(b - a > _LONGEST_GAP_SECONDS for a, b in itertools.pairwise(around)):
                raise SensorError(f"it fell silent for over {_LONGEST_GAP_SECONDS:g} s")
