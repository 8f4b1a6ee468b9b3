"""What a sweep tells whoever is watching."""

from dataclasses import dataclass

from trainmark.case import Case
from trainmark.record import Record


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
    loss: float | None = None
    seconds_left: float | None = None


class Observer:
    """Ignores everything; a display overrides what it shows."""

    def on_sweep(self, done: int, total: int, seconds_left: float | None) -> None:
        pass

    def on_progress(self, progress: Progress) -> None:
        pass

    def on_record(self, record: Record) -> None:
        pass

    def on_notice(self, message: str) -> None:
        pass
