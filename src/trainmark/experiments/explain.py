"""Why a case is as slow as it is: its breakdown first, then races in the time that is left."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trainmark.errors import CaseError, InputError
from trainmark.experiments.advice import candidates, hints
from trainmark.experiments.budget import Budget, BudgetSpent
from trainmark.experiments.explain_look import Look, look_at, too_small
from trainmark.experiments.explain_races import Racing, TrialRecorder
from trainmark.experiments.preflight import preflight
from trainmark.experiments.race import plan_pairs
from trainmark.experiments.race_pair import RaceLimits
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series, new_id
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import plan_notices, plan_suite
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.explained_difference import difference_of, side_notes
from trainmark.results.race_notes import code_notes, unit_conflict, work_notes
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import without_secrets
from trainmark.results.statistics import estimate_ratio

# Of each process, unless that is more than this share of the budget.
_TIMED_SECONDS, _SHARE_OF_BUDGET = 1.5, 0.1
# Without a plan there is not even a case to call unfinished, so planning may overrun a tiny budget.
_LEAST_PLANNING_SECONDS = 30.0


@dataclass(frozen=True)
class Explained:
    # One for each case. Those that are "ok" have an explanation.
    results: list[Result]
    interrupted: bool
    all_saved: bool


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


def _of_side(name: str, look: Look) -> Look:
    if (record := look.record).status != "ok":
        look.record = replace(record, reason=f"in {name}: {record.reason}")
    return look


class _Work:
    def __init__(self, suite: Suite, limits: RaceLimits, observer: Observer) -> None:
        self.budget, self.looks = Budget(limits.budget_seconds), list[Look]()
        self._options, self._threshold, self._observer = suite.options, limits.threshold, observer
        timed = min(_TIMED_SECONDS, _SHARE_OF_BUDGET * limits.budget_seconds)
        self._suite = replace(suite, timed_seconds=timed)
        self._racing = Racing(self._suite, self.budget, limits.threshold, observer)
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
            raise CaseError(
                "timeout", too_small(self.budget, "while the model was loaded")
            ) from None

    def look_at(self, planned: Planned, cases: int) -> Look:
        self._observer.on_sweep(self._looked, cases, self.budget.left())
        series = Series(
            planned=replace(planned, repeats=1, goal=None),
            position=self._looked,
            label=self._options.label,
            run_id=self._run_id,
        )
        self._looked += 1
        look = look_at(series, self._suite, self.budget, self._trials, self._observer)
        if look.record.explanation:
            look.add(threshold=self._threshold)
        return look

    def advise(self, look: Look, seconds: float) -> None:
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

    def contrast(self, a: Look, b: Look, seconds: float, cases: int) -> None:
        assert a.record.explanation and b.record.explanation
        first, second = [a.record], [b.record]
        if conflict := unit_conflict(first, second):
            b.record = replace(b.record, status="failed", reason=conflict, explanation=None)
            return
        # What an interruption would leave.
        lone = estimate_ratio([b.record.windows], [a.record.windows])
        notes = (*code_notes(a.record, b.record), *work_notes(first, second))
        notes += side_notes(a.record, b.record)
        b.add(difference=difference_of(first, second, lone, 1, self._threshold), notes=notes)
        raced = self._racing.race(a.planned, b.planned, a.seconds + b.seconds, seconds, cases)
        if raced.ratio:
            sides = [*first, *raced.a], [*second, *raced.b]
            b.add(difference=difference_of(*sides, raced.ratio, raced.pairs, self._threshold))
        else:
            b.add(notes=(f"the ratio is from one process of each side: {raced.reason}", *notes))

    def ended(self) -> Explained:
        recorder = Recorder(self._options.results, self._observer)
        records = [without_secrets(look.record) for look in self.looks]
        # A failure here is no verdict on the case, for a later `compare` to find.
        for record in (each for each in records if each.explanation):
            recorder.save(record)
        return Explained(assemble(records), self._interrupted, recorder.all_saved)
