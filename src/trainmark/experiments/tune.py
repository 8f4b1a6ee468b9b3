"""The search for a model's fastest settings: one option at a time, and then a race."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trainmark.backends.catalog import FRAMEWORKS, allocator_variables
from trainmark.errors import InputError, Status
from trainmark.experiments.capacity import Capacity, find_capacity
from trainmark.experiments.race import race_suites
from trainmark.experiments.race_pair import RaceLimits
from trainmark.experiments.trials import Trial, try_fit, try_speed
from trainmark.launch.fleet import Fleet
from trainmark.measuring.progress import Observer
from trainmark.options.declarations import Options
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import make_plan, plan_notices
from trainmark.planning.planned import Planned
from trainmark.planning.suite import single_sweep
from trainmark.results.verdicts import Comparison
from trainmark.schema.case import Case
from trainmark.schema.record import Record
from trainmark.sensors.machine import available_memory

# The options that are searched, in order. Compiling is slow, so it is tried only once.
AXES = ("precision", "layout", "batch_size", "compile")
_PRECISIONS = {"cpu": ("fp32", "bf16"), "gpu": ("fp32", "tf32", "bf16", "fp16")}
# Shares of the budget: by which the trials end, and what compiling may take beyond that.
_SEARCH_SHARE, _COMPILING_SHARE = 0.4, 0.25
# Of what the trials leave. The rest goes to the search for the largest batch.
_RACE_SHARE = 0.6
# A trial that takes this many times as long as the leader's will not beat it.
_HOPELESS = 3
_BATCHES_WITHOUT_GAIN = 2
_NO_TIME = "the --budget ended before it was tried"


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """For one framework. Unless `status` is "ok", no trial trained, and `case` is the first."""

    case: Case
    status: Status
    reason: str | None = None
    # From the race, or else from its one trial.
    samples_per_second: float | None = None
    runner_up: Case | None = None
    # The winner is B. Without a ratio, it has not been confirmed.
    confirmation: Comparison | None = None
    capacity: Capacity | None = None
    memory_cap_bytes: int | None = None
    variables: dict[str, str] = field(default_factory=dict)
    script: tuple[str, ...] = ()
    trials: tuple[Trial, ...] = ()
    seconds: float = 0

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def tune_model(
    options: Options, chosen: Mapping[str, Sequence[Any]], limits: RaceLimits, observer: Observer
) -> Iterator[Tuning]:
    """`chosen` has the values to try, for those of the `AXES` that the user has narrowed."""
    options.set.refuse_lists("tune")
    firsts: dict[str, Any] = {axis: tuple(values[:1]) for axis, values in chosen.items()}
    options = replace(options, **firsts)
    with open_fleet(options, None) as fleet:
        assert fleet
        plan = make_plan(options, fleet)
        observer.on_plan(plan)
        for notice in plan_notices(single_sweep(options), plan):
            observer.on_notice(notice)
        for planned in plan:
            case, cap = planned.case, options.memory_cap
            if not cap and case.device == "cpu":
                # Half, since the race has two alive at once.
                cap = available_memory() // 2 // len(planned.topology.placements)
            start = replace(
                options, framework=(case.framework,), device=case.device, memory_cap=cap
            )
            yield _Search(start, chosen, fleet, limits, observer).run()


@dataclass(frozen=True)
class _Tried:
    options: Options
    planned: Planned
    trial: Trial
    record: Record


class _Search:
    def __init__(
        self,
        start: Options,
        chosen: Mapping[str, Sequence[Any]],
        fleet: Fleet,
        limits: RaceLimits,
        observer: Observer,
    ) -> None:
        self._start, self._chosen, self._fleet = start, chosen, fleet
        self._limits, self._observer = limits, observer
        self._began, self._counter = time.monotonic(), itertools.count()
        self._trials: list[Trial] = []
        # Those that trained, fastest first.
        self._ranking: list[_Tried] = []

    def run(self) -> Tuning:
        self._find_a_start()
        for axis in AXES:
            if axis == "batch_size" and axis not in self._chosen:
                self._climb_batches()
                continue
            for value in self._candidates(axis):
                self._try(axis, value)
        if not self._ranking:
            first = self._trials[0]
            return self._ended(Tuning(case=first.case, status=first.status, reason=first.reason))
        race = self._race()
        winner, *others = self._ranking
        raced = race.b.rate if race and race.b else None
        found = Tuning(
            case=winner.trial.case,
            status="ok",
            samples_per_second=raced or winner.trial.samples_per_second,
            runner_up=others[0].trial.case if others else None,
            confirmation=race,
            capacity=self._capacity(winner),
            variables=_tuned_variables(winner.planned, winner.record),
            script=tuple(
                FRAMEWORKS[self._start.framework[0]].script_lines(
                    winner.trial.case, winner.record.settings
                )
            ),
        )
        return self._ended(found)

    def _ended(self, found: Tuning) -> Tuning:
        seconds, cap = time.monotonic() - self._began, self._start.memory_cap
        return replace(found, trials=tuple(self._trials), seconds=seconds, memory_cap_bytes=cap)

    def _left(self, share: float = 1) -> float:
        return self._began + share * self._limits.budget_seconds - time.monotonic()

    def _find_a_start(self) -> None:
        trial = self._try("batch_size", *self._start.batch_size)
        while trial and trial.status == "oom" and "batch_size" not in self._chosen:
            trial = self._try("batch_size", max(1, trial.case.batch_size // 2))
        if trial and not self._start.batch_size:
            self._start = replace(self._start, batch_size=(trial.case.batch_size,))

    def _candidates(self, axis: str) -> Sequence[Any]:
        if axis in self._chosen:
            return self._chosen[axis]
        case = self._trials[0].case
        if not self._ranking:
            return ()
        framework, record = FRAMEWORKS[case.framework], self._ranking[0].record
        shape = record.workload and record.workload.input_shape
        others = [each for each in framework.layouts if each != framework.layout_of(record.case)]
        return {
            "precision": _PRECISIONS[case.device],
            "layout": others if shape and len(shape) == 3 else (),
            "compile": ("off", "on"),
        }[axis]

    def _climb_batches(self) -> None:
        """Up by doubling until that stops helping, and down only if it never did."""
        for factor in (2, 0.5):
            if not self._ranking:
                return
            leader, misses = self._ranking[0], 0
            batch = leader.trial.case.batch_size
            while misses < _BATCHES_WITHOUT_GAIN and (batch := int(batch * factor)):
                trial = self._try("batch_size", batch)
                if not trial or trial.status != "ok":
                    break
                misses = 0 if self._ranking[0].trial is trial else misses + 1
            if self._ranking[0] is not leader:
                return

    def _try(self, axis: str, *value: Any) -> Trial | None:
        """The leader with one option changed. None if that is no new case of this model."""
        change: dict[str, Any] = {axis: value}
        options = replace(self._ranking[0].options if self._ranking else self._start, **change)
        try:
            (planned,) = make_plan(options, self._fleet)
        except InputError:
            if axis in self._chosen or not self._trials:
                raise
            return None
        if any(trial.case == planned.case for trial in self._trials):
            return None
        if planned.refusal and self._trials and axis not in self._chosen:
            return None
        seconds = self._allowance(axis)
        if seconds <= 0:
            self._trials.append(_untried(planned))
            return self._trials[-1]
        self._announce()
        trial, record = try_speed(planned, seconds, self._observer)
        self._trials.append(trial)
        if trial.samples_per_second:
            self._ranking.append(_Tried(options, planned, trial, record))
            self._ranking.sort(key=lambda each: -(each.trial.samples_per_second or 0))
        return trial

    def _allowance(self, axis: str) -> float:
        if not self._ranking:
            return self._left()
        usual, left = self._ranking[0].trial.seconds, self._left(_SEARCH_SHARE)
        if axis == "compile":
            # It comes last, and must not be starved by the others.
            left = max(left, min(self._left(), _COMPILING_SHARE * self._limits.budget_seconds))
        elif not self._ranking[1:]:
            # A race needs a runner-up.
            left = self._left()
        if left < usual:
            return 0
        return left if axis == "compile" else min(left, _HOPELESS * usual)

    def _race(self) -> Comparison | None:
        """Leaves the faster of the two leaders first in the ranking."""
        two = self._ranking[:2]
        # A race has two pairs at least, each a little longer than the two trials.
        if len(two) < 2 or self._left() < 2 * sum(each.trial.seconds for each in two):
            return None
        seconds = _RACE_SHARE * self._left()
        leader, runner_up = (single_sweep(each.options) for each in two)
        limits = replace(self._limits, budget_seconds=seconds)
        (race,) = race_suites(runner_up, leader, limits, self._observer)
        for note in (each for each in race.notes if "stalled: " in each):
            self._observer.on_notice(f"in the race, {note}.")
        if race.ratio and race.ratio.value < 1:
            self._ranking[:2] = reversed(two)
            return race.reversed(self._limits.threshold)
        return race

    def _capacity(self, winner: _Tried) -> Capacity:
        case = winner.trial.case
        trials = (each.trial for each in self._ranking)
        alike = [trial for trial in trials if trial.case.with_batching(case.batching) == case]
        latest = largest = max(alike, key=lambda trial: trial.case.batch_size)

        def probe(batch: int) -> Trial | None:
            nonlocal latest
            # At a scale of 1, fp16 skips no update.
            options = replace(winner.options, batch_size=(batch,), warmup=0, loss_scale=1.0)
            (planned,) = make_plan(options, self._fleet)
            steps_seconds = 2 * planned.case.global_batch_size / (latest.samples_per_second or 1)
            if self._left() < max(1, steps_seconds):
                return None
            self._announce()
            # As `run` would, had it run out of memory with them.
            trial, _ = try_fit(planned.with_low_memory(), self._left(), self._observer)
            latest = trial if trial.samples_per_second else latest
            return trial

        return find_capacity(
            largest, probe, self._start.memory_cap if case.device == "cpu" else None
        )

    def _announce(self) -> None:
        done = next(self._counter)
        self._observer.on_sweep(done, done + 1, max(0, self._left()))


def _untried(planned: Planned) -> Trial:
    return Trial(
        case=planned.case,
        status="planned",
        reason=_NO_TIME,
        samples_per_second=None,
        peak_memory_bytes=None,
        seconds=0,
    )


def _tuned_variables(planned: Planned, record: Record) -> dict[str, str]:
    """With the values that the worker really had."""
    case, found = record.case, record.environment.variables if record.environment else {}
    of_host = FRAMEWORKS[case.framework].host_variables() if case.tuning else {}
    tuned = [*allocator_variables(case), *dict(planned.variables), *of_host]
    return {name: found[name] for name in tuned if name in found}
