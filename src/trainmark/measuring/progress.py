"""What a sweep tells whoever is watching."""

from collections.abc import Sequence
from dataclasses import dataclass

from trainmark.planning.planned import Planned
from trainmark.results.result import Result
from trainmark.results.statistics import SAMPLE_RATE
from trainmark.schema.case import Case
from trainmark.schema.record import Record
from trainmark.worker.protocol import Trained


@dataclass(frozen=True, kw_only=True)
class Progress:
    case: Case
    phase: str
    # Counted from 1.
    repeat: int = 1
    repeats: int = 1
    step: int | None = None
    steps: int | None = None
    rate: float | None = None
    unit: str = SAMPLE_RATE
    loss: float | None = None
    seconds_left: float | None = None


class Observer:
    """Ignores everything; a display overrides what it shows."""

    def on_plan(self, plan: Sequence[Planned]) -> None:
        pass

    def on_repeat(self, planned: Planned, blank: Record) -> None:
        pass

    def on_window(self, record: Record, parts: Sequence[Trained]) -> None:
        """After each timed window: the record so far, and each trainer's part of that window."""

    def on_sweep(self, done: int, total: int, seconds_left: float | None) -> None:
        pass

    def on_progress(self, progress: Progress) -> None:
        pass

    def on_record(self, record: Record) -> None:
        pass

    def on_results(self, results: Sequence[Result]) -> None:
        """While the other hosts can still be reached."""

    def on_notice(self, message: str) -> None:
        pass
