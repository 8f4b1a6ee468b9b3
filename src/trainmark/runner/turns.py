"""Two live workers taking short turns, so that the machine's noise falls on both alike."""

from typing import Protocol

from trainmark.record import Window


class Contestant(Protocol):
    def train(self, steps: int) -> Window: ...

    def suspend(self, suspended: bool) -> None: ...


def alternate(
    first: Contestant, second: Contestant, steps: int, rounds: int
) -> tuple[list[Window], list[Window]]:
    """Each round is A B B A, which cancels a steady drift. For synthetic data only: a prefetch
    queue would refill unseen between turns.
    """
    windows: tuple[list[Window], list[Window]] = ([], [])
    contestants = (first, second)
    # Thread pools spin for a while after their work, which would slow the other's turn.
    for contestant in contestants:
        contestant.suspend(True)
    for side in (0, 1, 1, 0) * rounds:
        contestants[side].suspend(False)
        windows[side].append(contestants[side].train(steps))
        contestants[side].suspend(True)
    for contestant in contestants:
        contestant.suspend(False)
    return windows
