"""The words for a run's progress, which a terminal and a notebook share."""

import time
from collections.abc import Sequence

from trainmark.measuring.progress import Observer, Progress
from trainmark.planning.planned import Planned
from trainmark.reporting import formatting, labels
from trainmark.reporting.datasets import dataset_summary
from trainmark.reporting.text import printable
from trainmark.results.statistics import rate, rate_unit
from trainmark.schema.case import Case
from trainmark.schema.record import Record

_NAMED_FACETS = (
    *("batch_size", "precision", "compile", "layout", "mode", "strategy"),
    *("accumulate", "recompute", "shard_size", "tensor_parallel"),
)


class Narrator(Observer):
    def __init__(self) -> None:
        self.done, self.total = 0, 0
        self._started = time.monotonic()
        self._expected_end: float | None = None
        self._datasets_shown: set[str | None] = set()

    def say(self, line: str) -> None:
        """Of a data set, or of a repeat that has ended."""
        raise NotImplementedError

    def on_plan(self, plan: Sequence[Planned]) -> None:
        for dataset in (planned.dataset for planned in plan):
            if dataset and not dataset.is_synthetic and dataset.path not in self._datasets_shown:
                self._datasets_shown.add(dataset.path)
                self.say(dataset_summary(dataset))

    def on_sweep(self, done: int, total: int, seconds_left: float | None) -> None:
        self.done, self.total = done, total
        self._expected_end = None if seconds_left is None else time.monotonic() + seconds_left

    def on_record(self, record: Record) -> None:
        outcome: str = record.status
        if record.status == "ok":
            outcome = f"{formatting.number(rate(record.windows))} {rate_unit(record.windows)}"
        self.say(f"{self.title(record.case, record.repeat + 1, record.repeats)}: {outcome}")

    def title(self, case: Case, repeat: int, repeats: int) -> str:
        counts = [name for name in ("nodes", "devices") if getattr(case, name) > 1]
        name = f"{case.model} {labels.case_name(case, (*counts, *_NAMED_FACETS))}"
        if case.command:
            # The same before it has been observed, and after.
            name = printable(f"{case.model} {labels.facets(case)['set']}".strip())
        counted = f", repeat {repeat}/{repeats}" if repeats > 1 else ""
        return f"[{self.done + 1}/{self.total}] {name}{counted}"

    def status(self, progress: Progress) -> str:
        parts = [progress.phase.removeprefix("the ")]
        if progress.step is not None:
            parts.append(f"step {progress.step}" + (f"/{progress.steps}" if progress.steps else ""))
        if progress.rate is not None:
            parts.append(f"{formatting.number(progress.rate)} {progress.unit}")
        if progress.loss is not None:
            parts.append(f"loss {progress.loss:.4g}")
        if progress.seconds_left is not None:
            parts.append(f"{formatting.clock(progress.seconds_left)} left")
        return ", ".join(parts)

    def share_done(self, progress: Progress) -> float:
        share = (progress.step or 0) / progress.steps if progress.steps else 0.0
        done = self.done + (share if progress.phase == "timing" else 0.0)
        return min(1.0, done / self.total) if self.total else 0.0

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def overall(self) -> str:
        if self._expected_end is None:
            return ""
        return (
            f"about {formatting.clock(max(0, self._expected_end - time.monotonic()))} left in all"
        )

    def times(self) -> str:
        elapsed = f"{formatting.clock(self.elapsed())} elapsed"
        return ", ".join(filter(None, [elapsed, self.overall()]))
