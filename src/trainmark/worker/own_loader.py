"""A user's loader, started again whenever it ends, and what its starts and its queues hide."""

import contextlib
import itertools
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmark.backends.loaders import Queues
from trainmark.errors import InputError
from trainmark.worker.loader_pace import Trial, run_trial
from trainmark.worker.window import Clock

# A shorter start is within the noise of a first call. More is asked where its share is unknown.
_SHORTEST_START, _SHORTEST_START_OF_UNKNOWN_EPOCH = 0.1, 0.5
# Of the rate.
_TOLERANCE = 0.1
# Of the time that was spent waiting for batches, which varies more than a step's own.
_WAIT_TOLERANCE = 0.5
# A trial may use a loader up, and a profile then needs a few more batches.
_SPARE_BATCHES = 8
_END = object()


class ExhaustedError(InputError):
    """A loader has ended, and does not start again."""


class OwnLoader:
    def __init__(self, source: Iterable[Any], clock: Clock = time.perf_counter) -> None:
        self._source, self._clock = source, clock
        self._iterator: Iterator[Any] | None = None
        # How long each epoch's first batch took, by the batch's number since the very first.
        self.starts: dict[int, float] = {}
        self._drawn, self._other_seconds = 0, 0.0
        # The number of the latest other batch that took about as long as the first.
        self._last_long_wait = -1
        self._spare: deque[Any] = deque()
        # A feeder may be drawing in a thread of its own while a trial does.
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._spare:
            return self._spare.popleft()
        with self._lock:
            return self._draw()

    def _draw(self) -> Any:
        began = self._clock()
        batch = _END if self._iterator is None else next(self._iterator, _END)
        if batch is _END:
            self._iterator = iter(self._source)
            if (batch := next(self._iterator, _END)) is _END:
                raise ExhaustedError(
                    "the 'loader' has no more batches. Make it endless, or reusable."
                )
            self.starts[self._drawn] = self._clock() - began
        else:
            self._other_seconds += (seconds := self._clock() - began)
            if 2 * seconds > self.starts[0]:
                self._last_long_wait = self._drawn
        self._drawn += 1
        return batch

    def queues(self) -> Queues:
        """Once it has given a batch."""
        return Queues(self._iterator, self._source)

    def pace_warnings(self, timed: "Timed") -> tuple[str, ...]:
        """Last of all, since this draws batches that are not trained on."""
        if type(self._source) in (list, tuple):
            return ()
        return timed.pace_warnings(run_trial(self._waits(), timed.step_seconds))

    def _waits(self) -> Iterator[float]:
        """For the rest of this epoch, which may all be ready, and for one more if that is cheap."""
        yield from self._waits_in_epoch()
        if min(self.starts.values()) <= _SHORTEST_START_OF_UNKNOWN_EPOCH:
            with self._lock:
                self._restart()
            yield from self._waits_in_epoch()

    def _waits_in_epoch(self) -> Iterator[float]:
        assert self._iterator is not None
        while True:
            with self._lock:
                began = self._clock()
                if (batch := next(self._iterator, _END)) is _END:
                    return
                seconds = self._clock() - began
            if len(self._spare) < _SPARE_BATCHES:
                self._spare.append(batch)
            yield seconds

    def start_warnings(self, timed: "Timed", may_restart: bool) -> tuple[str, ...]:
        """After the timing, since this may start another epoch."""
        usual = self._other_seconds / max(1, self._drawn - len(self.starts))
        costs = {step: max(0.0, seconds - usual) for step, seconds in self.starts.items()}
        inside = [cost for step, cost in costs.items() if step in timed.steps]
        # The first may include what is done only once, such as starting persistent workers.
        first, *later = costs.values()
        length = self._length()
        if length is None:
            return self._hidden_start_warnings(first, timed, may_restart)
        if not later and timed.is_distorted(first, length, inside) and may_restart:
            later = [max(0.0, seconds - usual) for seconds in self._restart()]
        cost = sorted(later)[(len(later) - 1) // 2] if later else first
        if not timed.is_distorted(cost, length, inside):
            return ()
        share = f"{len(inside)} of {len(timed.steps):,} timed steps" if inside else "no timed step"
        condition = "Over whole epochs" if later else "If each starts as slowly"
        return (
            f"the loader takes {cost:.1f} s to start an epoch of {length:,} steps, and {share} "
            f"began one. {condition}, expect about "
            f"{_rounded(timed.rate_with(cost, length, inside))} samples/s. "
            f"To time that, give --steps in multiples of {length}",
        )

    def _hidden_start_warnings(
        self, cost: float, timed: "Timed", may_restart: bool
    ) -> tuple[str, ...]:
        """For one whose epochs have no known length. An endless one's show only as waits."""
        least = max(_SHORTEST_START_OF_UNKNOWN_EPOCH, _TOLERANCE * timed.seconds)
        if cost < least or self._last_long_wait >= timed.steps.start:
            return ()
        if may_restart and not isinstance(self._source, Iterator):
            cost = min([cost, *self._restart()])
        return (
            f"the loader took {cost:.1f} s to start. If it does so in each epoch, training is "
            "slower than this rate, since no start was timed. Time whole epochs with --steps",
        ) * (cost >= least)

    def _length(self) -> int | None:
        if len(self.starts) > 1:
            return max(self.starts) // (len(self.starts) - 1)
        with contextlib.suppress(Exception):  # Many have the method, and refuse.
            return len(self._source) or None  # type: ignore[arg-type]
        return None

    def _restart(self) -> Sequence[float]:
        """Empty if it cannot."""
        with contextlib.suppress(Exception):
            began = self._clock()
            for _ in itertools.islice(iterator := iter(self._source), 1):
                seconds, self._iterator = self._clock() - began, iterator
                return [seconds]
        return []


@dataclass
class Timed:
    """What the windows since warm-up came to."""

    # By their numbers since the first.
    steps: range = field(default_factory=lambda: range(0))
    # Of all replicas.
    samples: int = 0
    seconds: float = 0.0
    # For batches.
    waited: float = 0.0

    @property
    def step_seconds(self) -> float:
        return self.seconds / len(self.steps)

    def pace_warnings(self, trial: Trial) -> tuple[str, ...]:
        slowest = (1 + _TOLERANCE) * self.seconds + _WAIT_TOLERANCE * self.waited
        pace = trial.pace(self.step_seconds)
        if pace and pace * len(self.steps) > slowest:
            rate = _rounded(self.samples / len(self.steps) / pace)
            found = f"delivered only about {rate} samples/s"
        elif self._would_stall(trial):
            found = f"gave no more for at least {trial.stall:.1f} s"
        else:
            return ()
        return (
            f"batches that the loader had ready flatter this rate: once they were used up, it "
            f"{found}. Give more --warmup and --steps",
        )

    def _would_stall(self, trial: Trial) -> bool:
        """Whether further steps would have stood idle for longer than the timed ones did."""
        idle = trial.stall + sum(trial.waits) - (len(trial.waits) + 1) * self.step_seconds
        least = max(trial.allowed / 2, 2 * self.waited, _TOLERANCE * self.seconds)
        return min(idle, trial.stall) > least

    def rate_with(self, cost: float, length: int, inside: Sequence[float]) -> float:
        """Of an epoch with one start, in place of the starts that were timed."""
        step_seconds = max(0.0, self.seconds - sum(inside)) / len(self.steps)
        return length * self.samples / len(self.steps) / (length * step_seconds + cost)

    def is_distorted(self, cost: float, length: int, inside: Sequence[float]) -> bool:
        if cost < _SHORTEST_START:
            return False
        ratio = self.samples / self.seconds / self.rate_with(cost, length, inside)
        return not 1 / (1 + _TOLERANCE) < ratio < 1 + _TOLERANCE


def queue_warnings(before: int, after: int, steps: int) -> tuple[str, ...]:
    """From how many batches were ready at each end of the timing."""
    # One may have been on its way.
    if before - after <= max(1, _TOLERANCE * steps):
        return ()
    return ("the loader's queue ran down during the timing, which flatters it; give more --steps",)


def _rounded(rate: float) -> str:
    return f"{float(f'{rate:.2g}'):,.10g}"
