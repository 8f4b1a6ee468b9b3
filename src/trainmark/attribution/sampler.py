"""Samples one thread's stack by the wall clock, so that sleep and waiting count too."""

import atexit
import random
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from trainmark.attribution.stacks import Caught, Stack, Stacks

_INTERVAL, _LEAST_INTERVAL = 0.002, 0.0002
_WATCH_INTERVAL = 0.007
# Time for the handler to return, or the next signal would sample the handler itself.
_LEAST_DELAY = 0.00005


@dataclass(frozen=True)
class Sample:
    """It stands for all the time since the one before, since a call of C code delays it."""

    start: float
    end: float
    stack: Stack


class Ticks:
    """One random moment in each interval of the clock. The stack then stands for that interval.

    The moments must not depend on the program. A timer set from the last sample starts when a long
    call of C code ends, and so gives that call the time of the short lines before it as well.
    """

    def __init__(self, start: float, interval: float) -> None:
        # Not the module's generator, which is the script's.
        self._random = random.Random(0)
        self._start, self._interval = start, interval
        self._enter(0)

    def pass_to(self, now: float) -> float:
        """Takes every tick that has come, and returns the end of the last one's interval."""
        if (current := int((now - self._start) / self._interval)) > self._number:
            self._enter(current)
        if self.due <= now:
            self._enter(self._number + 1)
        return self._start + self._number * self._interval

    def _enter(self, number: int) -> None:
        self._number = number
        self.due = self._start + (number + self._random.random()) * self._interval


class Sampler:
    """A timer's signal takes the samples, because a thread would get the GIL only at some lines.

    Python may handle a signal a line or two after a long operator such as `@`. So a second thread
    looks at the stack whenever the signal is overdue, and its view stands. That thread samples
    alone where the signal cannot be had.
    """

    def __init__(
        self,
        uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function,
        look: Callable[[FrameType], None] = lambda frame: None,
        interval: float = _INTERVAL,
    ) -> None:
        """`look` is shown the thread's innermost frame now and then."""
        self._handler, self._look = uncompiled(self._on_signal), look
        self._interval = min(max(interval, _LEAST_INTERVAL), _INTERVAL)
        self._stacks, self._thread = Stacks(), threading.get_ident()
        self._taken: list[tuple[float, Caught]] = []
        self._beside: Counter[Caught] = Counter()
        self._overdue: tuple[float, Caught] = (0.0, ())
        self._stopped = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.has_signal = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
            and not signal.getitimer(signal.ITIMER_REAL)[0]
        )

    def __enter__(self) -> "Sampler":
        self._due = float("inf")
        self._watcher.start()
        self._started = time.perf_counter()
        self._ticks = Ticks(self._started, self._interval)
        if self.has_signal:
            signal.signal(signal.SIGALRM, self._handler)
            signal.siginterrupt(signal.SIGALRM, False)
            # Python drops its handlers as it ends, and the next signal would then kill the script.
            atexit.register(self.__exit__)
            self._arm()
        return self

    def __exit__(self, *_details: object) -> None:
        if self._stopped.is_set():
            return
        self._stopped.set()
        atexit.unregister(self.__exit__)
        if self.has_signal:
            signal.setitimer(signal.ITIMER_REAL, 0)
            # Ignoring it first discards one that is on its way, which would end the process.
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
        self._watcher.join()

    def samples(self) -> list[Sample]:
        read = {caught: self._stacks.read(caught) for caught in {each for _, each in self._taken}}
        starts = [self._started, *(end for end, _ in self._taken)]
        pairs = zip(starts, self._taken, strict=False)
        return [Sample(start, end, read[caught]) for start, (end, caught) in pairs if end > start]

    def other_threads(self) -> list[tuple[Stack, int]]:
        """With how often each was seen."""
        return [(self._stacks.read(caught), times) for caught, times in self._beside.items()]

    def _arm(self) -> None:
        self._due = self._ticks.due
        signal.setitimer(signal.ITIMER_REAL, max(self._due - time.perf_counter(), _LEAST_DELAY))

    def _on_signal(self, _number: int, frame: FrameType | None) -> None:
        if self._stopped.is_set():
            return
        (due, seen), self._due, was_due = self._overdue, float("inf"), self._due
        caught = seen if due == was_due else self._stacks.catch(frame)
        self._taken.append((self._ticks.pass_to(time.perf_counter()), caught))
        self._arm()

    def _watch(self) -> None:
        while not self._stopped.wait(_WATCH_INTERVAL):
            due, frames = self._due, sys._current_frames()
            del frames[threading.get_ident()]
            if not (frame := frames.pop(self._thread, None)):
                return
            if not self.has_signal:
                self._taken.append((time.perf_counter(), self._stacks.catch(frame)))
            elif time.perf_counter() > due + _INTERVAL:
                self._overdue = due, self._stacks.catch(frame)
            self._look(frame)
            self._beside.update(map(self._stacks.catch, frames.values()))
            # A frame keeps its tensors alive.
            del frame, frames
