"""A limit on a command's whole time, which holds even in the middle of a step or a compilation."""

import contextlib
import signal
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
        """Raises `BudgetSpent` in the block at the budget's end, or sooner after `seconds`.

        Only the main thread can do this.
        """

        def ring(*_: object) -> None:
            raise BudgetSpent

        if (left := self.left() if seconds is None else min(seconds, self.left())) <= 0:
            raise BudgetSpent
        before = signal.signal(signal.SIGALRM, ring)
        try:
            # The timer has no room for centuries.
            signal.setitimer(signal.ITIMER_REAL, min(left, 1e9))
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
