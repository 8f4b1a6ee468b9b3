"""A against B: fresh pairs of workers, until the verdict is clear or the time is spent."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trainmark.errors import CaseError, InputError
from trainmark.experiments.preflight import preflight
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.series import Series, new_id
from trainmark.measuring.turns import alternate
from trainmark.options.commands import shared_options
from trainmark.options.declarations import OPTIONS
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import plan_notices, plan_suite
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.differences import case_facts, changes, describe_side, differences
from trainmark.results.identity import training_key
from trainmark.results.push import push_records
from trainmark.results.quality import disturbances
from trainmark.results.statistics import rate
from trainmark.results.verdicts import Comparison, look, observations_needed, verdict
from trainmark.schema.record import Record, Window
from trainmark.schema.traits import strategy_traits

_TURN_SECONDS, _PAIR_SECONDS, _FEWEST_ROUNDS = 0.05, 3.0, 2
_FEWEST_PAIRS = 2


@dataclass(frozen=True)
class RaceLimits:
    # A fraction.
    threshold: float
    budget_seconds: float


def race_suites(a: Suite, b: Suite, limits: RaceLimits, observer: Observer) -> Iterator[Comparison]:
    """Raises `PushError` after the last, if the records could not be posted."""
    with contextlib.ExitStack() as stack:
        pairs = plan_pairs(a, b, observer, stack)
        recorder, run_ids = Recorder(a.options.results, observer), (new_id(), new_id())
        records: list[Record] = []
        for position, pair in enumerate(pairs):
            observer.on_sweep(position, len(pairs), None)
            sides = [
                Series(
                    planned=replace(
                        planned, repeats=_FEWEST_PAIRS, goal=None, flags=_of_a_race(planned)
                    ),
                    position=position,
                    label=" ".join(filter(None, [suite.options.label, name])),
                    run_id=run_id,
                )
                for planned, suite, name, run_id in zip(pair, (a, b), "AB", run_ids, strict=True)
            ]
            yield Race(sides, recorder, a).run(limits, len(pairs))
            records += [record for side in sides for record in side.records]
    if a.options.post:
        push_records(a.options.post, records)


def plan_races(a: Suite, b: Suite, observer: Observer) -> list[Comparison]:
    """For a dry run."""
    with contextlib.ExitStack() as stack:
        return [
            Comparison(
                case=second.case,
                ratio=None,
                verdict="planned",
                reason=f"will be unsupported: {why}"
                if (why := first.refusal or second.refusal)
                else None,
                a=describe_side(first.case, ()),
                b=describe_side(second.case, ()),
                differences=_planned_differences(first, second),
            )
            for first, second in plan_pairs(a, b, observer, stack)
        ]


def plan_pairs(
    a: Suite, b: Suite, observer: Observer, stack: contextlib.ExitStack
) -> list[tuple[Planned, ...]]:
    plans, notices = [], []
    for suite in (a, b):
        plan = plan_suite(suite, stack.enter_context(open_fleet(suite.options, None)), stack)
        observer.on_plan(plan)
        notices += [*plan_notices(suite, plan), *_unraced_keys(suite)]
        if not suite.options.dry_run:
            plan = preflight(plan, suite.options.timeout, observer.on_notice)
        plans.append(plan)
    if len(plans[0]) != len(plans[1]):
        raise InputError(f"A has {len(plans[0])} cases and B {len(plans[1])}; they must pair off.")
    pairs = [pair for pair in zip(*plans, strict=True) if not all(p.refusal for p in pair)]
    if not pairs:
        raise InputError(f"nothing to race: {plans[0][0].refusal}.")
    if any(planned.plugin for pair in pairs for planned in pair):
        raise InputError("a dlbench plug-in cannot take turns. Use `run`, and then `compare`.")
    notices += [
        f"A and B are the same case of {first.case.model} in {first.case.framework}, "
        "although their options differ."
        for first, second in pairs
        if a.entries[first.entry] != b.entries[second.entry]
        and not _planned_differences(first, second)
    ]
    for notice in dict.fromkeys(notices):
        observer.on_notice(notice)
    return pairs


def _unraced_keys(suite: Suite) -> list[str]:
    """A race decides its own repeats, so it has no flags for these."""
    taken = shared_options("ab")
    return [
        f"the suite's '{name}' is not used by ab."
        for name in OPTIONS
        if name in suite.keys and name not in taken
    ]


def _planned_differences(a: Planned, b: Planned) -> tuple[str, ...]:
    return changes(case_facts(a.case) | _of_a_race(a), case_facts(b.case) | _of_a_race(b))


class _SideError(Exception):
    def __init__(self, side: int, repeat: Repeat, error: CaseError) -> None:
        self.side, self.repeat, self.error = side, repeat, error


@dataclass
class _Runner:
    """Says which side a failure belongs to."""

    side: int
    repeat: Repeat

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except CaseError as error:
            raise _SideError(self.side, self.repeat, error) from None

    def train(self, steps: int) -> Window:
        with self.blamed():
            return self.repeat.train(steps)

    def suspend(self, suspended: bool) -> None:
        self.repeat.suspend(suspended)


class Race:
    def __init__(self, sides: list[Series], recorder: Recorder, suite: Suite) -> None:
        self._sides, self._recorder, self._suite = sides, recorder, suite
        self._early_losses: list[list[float]] = [[], []]
        # Why whole processes alternate, where they do.
        self._apart = _cannot_take_turns(sides[0].planned, sides[1].planned)

    def run(self, limits: RaceLimits, cases: int) -> Comparison:
        started, longest, ratios = time.monotonic(), 0.0, []
        for number in itertools.count():
            before = time.monotonic()
            try:
                self._run_pair(number)
            except _SideError as failure:
                side = self._sides[failure.side]
                record = self._recorder.keep(side, failure.repeat.record, failure.error)
                reason = f"{'AB'[failure.side]} is {record.status}: {record.reason}"
                return Comparison(case=record.case, ratio=None, verdict="missing", reason=reason)
            first, second = (rate(side.records[-1].windows) for side in self._sides)
            ratios.append(second / first)
            longest = max(longest, time.monotonic() - before)
            out_of_time = time.monotonic() + longest - started > limits.budget_seconds
            is_last = out_of_time and len(ratios) >= _FEWEST_PAIRS
            ratio = look(ratios, cases, is_last)
            if ratio and (is_last or verdict(ratio, limits.threshold) != "inconclusive"):
                break
        assert ratio
        a, b = self._sides
        found = Comparison(
            case=b.planned.case,
            ratio=ratio,
            verdict=verdict(ratio, limits.threshold),
            observations=len(ratios),
            a=describe_side(a.planned.case, a.records),
            b=describe_side(b.planned.case, b.records),
            loss_difference=self._loss_difference(),
            differences=differences(a.records[-1], b.records[-1]),
            notes=self._notes(),
        )
        if found.verdict != "inconclusive":
            return found
        needed = observations_needed(ratio, len(ratios), limits.threshold)
        return replace(found, reason="the --budget was spent", observations_needed=needed)

    def _run_pair(self, number: int) -> None:
        # Whichever starts first may have the better memory, so they take that in turn too.
        order = (1, 0) if number % 2 else (0, 1)
        if not self._apart:
            try:
                self._in_turns(number, order)
                return
            except _SideError as failure:
                if failure.error.status != "oom":
                    raise
                self._apart = "both do not fit in memory at once"
        for side in order:
            with contextlib.ExitStack() as stack:
                runner = self._start(side, number, stack)
                with runner.blamed():
                    runner.repeat.measure(self._sides[side].steps(), self._suite.timed_seconds)
                self._recorder.keep(self._sides[side], runner.repeat.record)

    def _in_turns(self, number: int, order: tuple[int, int]) -> None:
        with contextlib.ExitStack() as stack:
            runners = []
            for side in order:
                runners.append(self._start(side, number, stack))
                runners[-1].suspend(True)
            repeats = [runner.repeat for runner in runners]
            turn, rounds = self._turns(repeats)
            alternate(runners, turn, rounds)
            for runner in runners:
                with runner.blamed():
                    runner.repeat.conclude()
            for runner in runners:
                self._recorder.keep(self._sides[runner.side], runner.repeat.record)

    def _turns(self, repeats: list[Repeat]) -> tuple[int, int]:
        """The steps of a turn, and the rounds of A B B A."""
        whole = math.lcm(*(repeat.steps_lasting(0) for repeat in repeats))
        turn = whole * math.ceil(min(r.steps_lasting(_TURN_SECONDS) for r in repeats) / whole)
        seconds = 2 * turn * sum(repeat.record.warmup[-1].step_seconds for repeat in repeats)
        if steps := repeats[0].record.case.steps:
            turn = min(turn, whole * math.ceil(steps / 2 / whole))
            return turn, math.ceil(steps / 2 / turn)
        return turn, max(_FEWEST_ROUNDS, round(_PAIR_SECONDS / seconds))

    def _start(self, side: int, number: int, stack: contextlib.ExitStack) -> _Runner:
        series = self._sides[side]
        series.planned = replace(series.planned, repeats=number + 1)
        repeat, log = self._recorder.new_repeat(series, number)
        runner = _Runner(side, repeat)
        with runner.blamed():
            session = stack.enter_context(repeat.warmed_up(log, self._suite.options.timeout))
        self._early_losses[side] = session.early_losses
        return runner

    def _loss_difference(self) -> float | None:
        a, b = (side.planned for side in self._sides)
        if training_key(a.case) != training_key(b.case) or a.dataset != b.dataset:
            return None
        pairs = zip(*self._early_losses, strict=False)
        return max((abs(second / first - 1) for first, second in pairs if first), default=None)

    def _notes(self) -> tuple[str, ...]:
        notes = [f"whole processes took turns, since {self._apart}"] if self._apart else []
        for name, side in zip("AB", self._sides, strict=True):
            common = set.intersection(*(set(record.warnings) for record in side.records))
            notes += [f"{name}: {warning}" for warning in sorted(common)]
            rest = [w for w in disturbances(side.records) if w.partition(": ")[2] not in common]
            notes += [f"{name}: {warning}" for warning in rest]
        return tuple(notes)


def _of_a_race(planned: Planned) -> dict[str, str]:
    return {name: text for name, text in planned.flags.items() if name in shared_options("ab")}


def _cannot_take_turns(a: Planned, b: Planned) -> str | None:
    for side in (a, b):
        if side.has_queue:
            return "a loader's queue would refill between short turns"
        if not strategy_traits(side.case.strategy).synchronous or side.case.epochs:
            return "epochs and asynchronous training need unbroken windows"
    return "the sides differ in --steps" if a.case.steps != b.case.steps else None
