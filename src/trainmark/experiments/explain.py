"""Why a case is as slow as it is: its breakdown first, then races in the time that is left."""

import contextlib
import functools
import linecache
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainmark.errors import CaseError, InputError
from trainmark.experiments.advice import candidates, hints
from trainmark.experiments.budget import Budget, BudgetSpent
from trainmark.experiments.explain_races import Racing, TrialRecorder
from trainmark.experiments.preflight import preflight
from trainmark.experiments.race import plan_pairs
from trainmark.experiments.race_pair import RaceLimits
from trainmark.measuring.breakdown import break_down
from trainmark.measuring.progress import Observer, Progress
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series, new_id
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import plan_notices, plan_suite
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.explained_difference import difference_of
from trainmark.results.explanation import explanation_of
from trainmark.results.race_notes import code_notes, unit_conflict, work_notes
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import without_secrets
from trainmark.results.statistics import estimate_ratio
from trainmark.schema.record import Record

# Of the steps that are timed, and of those that are profiled, unless the budget is short.
_TIMED_SECONDS, _PROFILED_SECONDS, _SHARE_OF_BUDGET = 1.5, 4.0, 0.2
_FEWEST_PROFILED_STEPS = 8
# Without a plan there is not even a case to call unfinished, so planning may overrun a tiny budget.
_LEAST_PLANNING_SECONDS = 30.0


@dataclass(frozen=True)
class Explained:
    # One for each case. Those that are "ok" have an explanation.
    results: list[Result]
    interrupted: bool
    all_saved: bool


@dataclass
class _Look:
    """One process of a case, timed and then profiled."""

    planned: Planned
    record: Record
    # What such a process takes without the profile.
    seconds: float = 0.0

    def add(self, **fields: object) -> None:
        assert self.record.explanation
        found = replace(self.record.explanation, **fields)  # type: ignore[arg-type]
        self.record = replace(self.record, explanation=found)


def explain_suite(suite: Suite, limits: RaceLimits, observer: Observer) -> Explained:
    """Every case gets its breakdown before any gets advice."""
    work = _Work(suite, limits, observer)
    with work.until_interrupted() as stack:
        with work.planning():
            fleet = stack.enter_context(open_fleet(suite.options, None, observer.on_notice))
            plan = _chosen(plan_suite(suite, fleet, stack), suite)
            observer.on_plan(plan)
            for notice in plan_notices(suite, plan):
                observer.on_notice(notice)
            plan = preflight(plan, suite.options.timeout, observer.on_notice)
        for planned in plan:
            work.looks.append(work.look_at(planned, len(plan)))
        explained = [look for look in work.looks if look.record.explanation]
        for number, look in enumerate(explained):
            work.advise(look, work.budget.left() / (len(explained) - number))
    return work.ended()


def explain_difference(a: Suite, b: Suite, limits: RaceLimits, observer: Observer) -> Explained:
    """The results are B's."""
    work = _Work(b, limits, observer)
    with work.until_interrupted() as stack:
        with work.planning():
            pairs = plan_pairs(a, b, observer, stack)
        chosen = _chosen([second for _, second in pairs], b)
        ready = []
        for first, second in (pair for pair in pairs if pair[1] in chosen):
            old = work.look_at(first, 2 * len(chosen))
            if not old.record.explanation:
                work.looks.append(_of_side("A", old))
                continue
            work.looks.append(new := _of_side("B", work.look_at(second, 2 * len(chosen))))
            ready += [(old, new)] * bool(new.record.explanation)
        for number, (old, new) in enumerate(ready):
            work.contrast(old, new, work.budget.left() / (len(ready) - number), len(ready))
    return work.ended()


def _chosen(plan: Sequence[Planned], suite: Suite) -> list[Planned]:
    """Unless frameworks are named, the first that can run a model has the whole budget."""
    if any(planned.plugin or planned.case.epochs or planned.case.input_only for planned in plan):
        raise InputError(
            "explain profiles training steps, so it takes no suite with epochs, input_only or a "
            "dlbench plug-in. Name one of its models."
        )
    if suite.options.framework or "framework" in suite.keys:
        return list(plan)
    first: dict[str, str] = {}
    for planned in sorted(plan, key=lambda planned: bool(planned.refusal)):
        first.setdefault(planned.case.model, planned.case.framework)
    return [each for each in plan if each.case.framework == first[each.case.model]]


def _of_side(name: str, look: _Look) -> _Look:
    if (record := look.record).status != "ok":
        look.record = replace(record, reason=f"in {name}: {record.reason}")
    return look


class _Work:
    def __init__(self, suite: Suite, limits: RaceLimits, observer: Observer) -> None:
        self.budget, self.looks = Budget(limits.budget_seconds), list[_Look]()
        self._options, self._threshold, self._observer = suite.options, limits.threshold, observer
        self._timed_seconds = min(_TIMED_SECONDS, _SHARE_OF_BUDGET * limits.budget_seconds)
        self._racing = Racing(
            replace(suite, timed_seconds=self._timed_seconds),
            self.budget,
            limits.threshold,
            observer,
        )
        self._trials = TrialRecorder(suite.options.results, observer)
        self._run_id, self._looked, self._interrupted = new_id(), 0, False

    @contextlib.contextmanager
    def until_interrupted(self) -> Iterator[contextlib.ExitStack]:
        try:
            with contextlib.ExitStack() as stack:
                yield stack
        except KeyboardInterrupt:
            self._interrupted = True

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        try:
            with Budget(max(self.budget.seconds, _LEAST_PLANNING_SECONDS)).enforced():
                yield
        except BudgetSpent:
            raise CaseError("timeout", self._too_small("while the model was loaded")) from None

    def look_at(self, planned: Planned, cases: int) -> _Look:
        self._observer.on_sweep(self._looked, cases, self.budget.left())
        series = Series(
            planned=replace(planned, repeats=1, goal=None),
            position=self._looked,
            label=self._options.label,
            run_id=self._run_id,
        )
        self._looked += 1
        repeat, log = self._trials.new_repeat(series, 0)
        began, found, seconds, error, when = time.monotonic(), None, 0.0, None, "before it trained"
        try:
            with self.budget.enforced(), repeat.warmed_up(log, self._options.timeout) as session:
                when = "while it was timed"
                repeat.measure(planned.case.steps, self._timed_seconds)
                seconds, when = time.monotonic() - began, "while it was profiled"
                self._observer.on_progress(Progress(case=repeat.record.case, phase="profiling"))
                profiled = min(_PROFILED_SECONDS, _SHARE_OF_BUDGET * self.budget.left())
                steps = planned.case.steps or repeat.steps_lasting(profiled)
                ranks = break_down(session, max(_FEWEST_PROFILED_STEPS, steps))
                found = explanation_of(ranks, functools.partial(_read_line, planned.folder))
        except CaseError as failure:
            error = failure
        except BudgetSpent:
            error = None if found else CaseError("timeout", self._too_small(when))
        found = None if error or not found else replace(found, threshold=self._threshold)
        record = self._trials.keep(series, replace(repeat.record, explanation=found), error)
        return _Look(planned, record, seconds)

    def advise(self, look: _Look, seconds: float) -> None:
        found = look.record.explanation
        assert found
        waiting, others = candidates(look.planned, look.record, found), hints(look.record, found)
        # What an interruption would leave.
        advice = [
            each.advice if each.advice.reason else replace(each.advice, reason="interrupted")
            for each in waiting
        ]
        try:
            raced = self._racing.try_each(look.planned, waiting, 2 * look.seconds, seconds)
            for number, each in enumerate(raced):
                advice[number] = each
        finally:
            look.add(advice=(*advice, *others))

    def contrast(self, a: _Look, b: _Look, seconds: float, cases: int) -> None:
        assert a.record.explanation and b.record.explanation
        first, second = [a.record], [b.record]
        notes = [*b.record.explanation.notes, *(f"in A, {each}" for each in a.record.warnings)]
        if conflict := unit_conflict(first, second):
            b.record = replace(b.record, status="failed", reason=conflict, explanation=None)
            return
        # What an interruption would leave.
        lone = estimate_ratio([b.record.windows], [a.record.windows])
        b.add(difference=difference_of(first, second, lone, 1, self._threshold))
        raced = self._racing.race(a.planned, b.planned, a.seconds + b.seconds, seconds, cases)
        if raced.ratio:
            sides = [*first, *raced.a], [*second, *raced.b]
            b.add(difference=difference_of(*sides, raced.ratio, raced.pairs, self._threshold))
        else:
            notes.append(f"the ratio is from one process of each side: {raced.reason}")
        b.add(notes=(*code_notes(a.record, b.record), *work_notes(first, second), *notes))

    def ended(self) -> Explained:
        recorder = Recorder(self._options.results, self._observer)
        records = [without_secrets(look.record) for look in self.looks]
        # A failure here is no verdict on the case, for a later `compare` to find.
        for record in (each for each in records if each.explanation):
            recorder.save(record)
        return Explained(assemble(records), self._interrupted, recorder.all_saved)

    def _too_small(self, when: str) -> str:
        return (
            f"the --budget of {self.budget.seconds:g} s is too small for even the breakdown: "
            f"it ended {when}. Give a larger one"
        )


def _read_line(folder: str | None, file: str, line: int) -> str:
    """While a revision's checkout still exists."""
    return linecache.getline(str(Path(folder or "", file).absolute()), line)
