"""The edges of a timed window, whether trainmark makes its steps or a user's script does."""

import time
from collections.abc import Callable
from typing import NamedTuple

Clock = Callable[[], float]


class Elapsed(NamedTuple):
    start: float
    # Until this process had done its own steps, and until all had.
    own_seconds: float
    seconds: float
    cpu_seconds: float


class OpenWindow:
    """Begins and ends with a wait for the device, and then for the other ranks."""

    def __init__(
        self, clock: Clock, wait: Callable[[], None], barrier: Callable[[], None] = lambda: None
    ) -> None:
        self._clock, self._wait, self._barrier = clock, wait, barrier
        wait()
        barrier()
        self._cpu_start, self._start = time.process_time(), clock()

    def close(self) -> Elapsed:
        self._wait()
        own_seconds = self._clock() - self._start
        self._barrier()
        seconds = self._clock() - self._start
        return Elapsed(self._start, own_seconds, seconds, time.process_time() - self._cpu_start)
