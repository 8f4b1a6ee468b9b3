"""Takes the chosen rows in order, and saves each as it ends."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from targets import Figure

from runner.isolation import RowError, measure_in_child
from runner.origin import Origin, current_origin
from runner.outcomes import Outcome, OutcomeFolder
from runner.rows import Aggregate, Row


@dataclass(frozen=True)
class Runner:
    folder: OutcomeFolder
    # Keep the rows that this code has measured on this machine, whatever their verdicts.
    resume: bool = False
    measure: Callable[[Row], Sequence[Figure]] = measure_in_child
    origin: Callable[[], Origin] = current_origin
    clock: Callable[[], float] = time.monotonic

    def run(self, rows: Iterable[Row | Aggregate]) -> Iterator[Outcome]:
        for row in rows:
            outcome = self._combine(row) if isinstance(row, Aggregate) else self._measure(row)
            self.folder.save(outcome)
            yield outcome

    def _measure(self, row: Row) -> Outcome:
        origin = self.origin()
        if self.resume and (saved := self.folder.measured(row.name, origin)):
            return saved
        outcome = partial(Outcome, row.name, row.covers, origin)
        if row.obstacle:
            return outcome("skipped", reason=row.obstacle)
        start = self.clock()
        try:
            figures = tuple(self.measure(row))
        except RowError as error:
            return outcome("failed", self.clock() - start, reason=str(error))
        return outcome("measured", self.clock() - start, figures)

    def _combine(self, row: Aggregate) -> Outcome:
        origin = self.origin()
        outcome = partial(Outcome, row.name, row.covers, origin)
        saved = (self.folder.measured(part, origin) for part in row.parts)
        figures = {each.row: each.figures for each in saved if each}
        if absent := [part for part in row.parts if part not in figures]:
            reason = f"it needs {', '.join(absent)}, measured with this code on this machine"
            return outcome("skipped", reason=reason)
        return outcome("measured", figures=tuple(row.combine(figures)))
