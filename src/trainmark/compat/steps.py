"""The single steps of a timed window, for tools that print a line for some of them."""

from collections.abc import Sequence

from trainmark.schema.record import Record
from trainmark.worker.protocol import Trained


def latest_steps(record: Record, parts: Sequence[Trained]) -> list[tuple[int, tuple[float, ...]]]:
    """Each one's place among the timed steps, from 0, with each trainer's loss."""
    before = sum(window.steps for window in record.windows[:-1])
    return list(enumerate(zip(*(part.losses for part in parts), strict=True), before))


def untimed_steps(record: Record) -> int:
    return sum(window.steps for window in record.warmup)
