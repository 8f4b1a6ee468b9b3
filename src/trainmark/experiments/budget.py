"""A limit on a command's whole time, which holds even in the middle of a step or a compilation."""

import contextlib
import ctypes
import signal
import threading
import time
from collections.abc import Iterator

# For starting the command, ending the processes that were cut off, and printing.
_RESERVE_SECONDS, _RESERVE_SHARE = 3.0, 0.02


class BudgetSpent(KeyboardInterrupt):
    """It unwinds as Ctrl-C does, so that every process is ended on the way."""


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        reserve = min(seconds / 2, _RESERVE_SECONDS + _RESERVE_SHARE * seconds)
        self._end = time.monotonic() + seconds - reserve

    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @contextlib.contextmanager
    def enforced(self, seconds: float | None = None) -> Iterator[None]:
        """Raises `BudgetSpent` in the block at the budget's end, or sooner after `seconds`."""
        if (left := self.left() if seconds is None else min(seconds, self.left())) <= 0:
            raise BudgetSpent
        alarm = _signal if threading.current_thread() is threading.main_thread() else _timer
        # A timer has no room for centuries.
        with alarm(min(left, 1e9)):
            yield


@contextlib.contextmanager
def _signal(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise BudgetSpent

    before = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@contextlib.contextmanager
def _timer(seconds: float) -> Iterator[None]:
    """Only the main thread gets signals. This breaks no wait, but those for a worker last 1 s."""
    target = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(BudgetSpent)
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, target)
    timer.daemon = True
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        timer.join()
