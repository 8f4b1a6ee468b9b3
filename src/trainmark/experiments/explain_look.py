"""One process of a case, timed and then profiled."""

import functools
import linecache
import time
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from trainmark.errors import CaseError
from trainmark.experiments.budget import Budget, BudgetSpent
from trainmark.launch.session import Session
from trainmark.measuring.breakdown import break_down
from trainmark.measuring.progress import Observer, Progress
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series
from trainmark.models.sending.parcel import Parcel
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.explanation import explanation_of
from trainmark.schema.breakdown import Breakdown
from trainmark.schema.explanation import Explanation
from trainmark.schema.record import Record

# Of the profiled steps, unless that is more than this share of what the budget has left.
_PROFILED_SECONDS, _SHARE_OF_BUDGET = 4.0, 0.2
_FEWEST_PROFILED_STEPS = 8
# A profile makes up to a quarter more steps than it is asked for.
_SHARE_OF_TIMED_STEPS = 0.75


@dataclass
class Look:
    planned: Planned
    record: Record
    # What such a process takes without the profile.
    seconds: float

    def add(self, **fields: Any) -> None:
        """To its explanation."""
        assert self.record.explanation
        self.record = replace(self.record, explanation=replace(self.record.explanation, **fields))


def look_at(
    series: Series, suite: Suite, budget: Budget, recorder: Recorder, observer: Observer
) -> Look:
    """Its record has an explanation, or else the status and the reason of its failure."""
    planned, timeout = series.planned, suite.options.timeout
    repeat, log = recorder.new_repeat(series, 0)
    began, seconds, when = time.monotonic(), 0.0, "before the timing began"
    found: Explanation | None = None
    error: CaseError | None = None

    def profile(session: Session, steps: int) -> Explanation:
        observer.on_progress(Progress(case=repeat.record.case, phase="profiling"))
        ranks = break_down(session, max(_FEWEST_PROFILED_STEPS, steps))
        ranks = [_with_short_paths(each, planned.folder) for each in ranks]
        return explanation_of(ranks, functools.partial(_read_line, planned))

    try:
        with budget.enforced():
            try:
                with repeat.warmed_up(log, timeout) as session:
                    when = "during the timing"
                    repeat.measure(planned.case.steps, suite.timed_seconds)
                    seconds, when = time.monotonic() - began, "during the profiling"
                    lasting = min(_PROFILED_SECONDS, _SHARE_OF_BUDGET * budget.left())
                    found = profile(session, planned.case.steps or repeat.steps_lasting(lasting))
            except CaseError as failure:
                may_end = planned.command or planned.has_loader
                if not (seconds and may_end and failure.status == "failed"):
                    raise
                # A short script may have had the steps for only one of the two.
                cause = failure.reason.partition("\n")[0].partition(". ")[0]
                when = f"in a second start, which was needed because {cause}"
                timed = sum(each.steps for each in repeat.record.windows)
                again, log = recorder.new_repeat(series, 0)
                with again.warmed_up(log, timeout) as session:
                    found = profile(session, int(_SHARE_OF_TIMED_STEPS * timed))
                note = f"a second process was profiled, because {cause}"
                found = replace(found, notes=(*found.notes, note))
    except CaseError as failure:
        found, error = None, failure
    except BudgetSpent:
        error = None if found else CaseError("timeout", too_small(budget, when))
    record = recorder.keep(series, replace(repeat.record, explanation=found), error)
    # Reading a revision's imports back can still fail it.
    record = record if record.status == "ok" else replace(record, explanation=None)
    return Look(planned, record, seconds)


def too_small(budget: Budget, when: str) -> str:
    return (
        f"the --budget of {budget.seconds:g} s is too small for even the breakdown: "
        f"it ran out {when}. Give a larger one"
    )


def _with_short_paths(rank: Breakdown, folder: str | None) -> Breakdown:
    """From the user's working folder, or from its like in a revision's checkout."""

    def short(file: str) -> str:
        for start, path in product((folder, Path.cwd()), (Path(file), Path(file).resolve())):
            if start and path.is_relative_to(start):
                return str(path.relative_to(start))
        return file

    return replace(rank, lines=tuple(replace(at, file=short(at.file)) for at in rank.lines))


def _read_line(planned: Planned, file: str, line: int) -> str:
    """While a revision's checkout still exists."""
    if isinstance(planned.source, Parcel) and file in (cells := planned.source.header.sources):
        return "".join(cells[file].split("\n")[line - 1 : line])
    return linecache.getline(str(Path(planned.folder or "", file).absolute()), line)
