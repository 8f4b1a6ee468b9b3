"""The search for a model's fastest settings: one option at a time, and then a race."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from trainmark.backends.catalog import FRAMEWORKS, allocator_variables
from trainmark.errors import Status
from trainmark.experiments.capacity import Capacity, find_capacity
from trainmark.experiments.race import race_suites
from trainmark.experiments.race_pair import RaceLimits
from trainmark.experiments.trials import Trial, try_fit
from trainmark.experiments.tune_search import Search
from trainmark.experiments.tune_space import Chosen, Space, settled
from trainmark.experiments.tune_trials import NO_TIME, Leaderboard, Tried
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

# Of what the trials leave. The rest goes to the search for the largest batch.
_RACE_SHARE = 0.6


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
    # The `trainmark run` that measures the winner.
    command: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def tune_model(
    options: Options, chosen: Chosen, limits: RaceLimits, observer: Observer
) -> Iterator[Tuning]:
    """`chosen` has the values to try, for those of the `AXES` that the user has narrowed."""
    options.set.refuse_lists("tune")
    firsts: dict[str, Any] = {axis: tuple(values[:1]) for axis, values in chosen.items()}
    options = settled(replace(options, **firsts), chosen)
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
            yield _Tuner(start, fleet, limits, observer).run(planned, chosen)


class _Tuner:
    def __init__(
        self, start: Options, fleet: Fleet, limits: RaceLimits, observer: Observer
    ) -> None:
        self._start, self._fleet, self._limits, self._observer = start, fleet, limits, observer
        self._board: Leaderboard

    def run(self, planned: Planned, chosen: Chosen) -> Tuning:
        space = Space(planned, self._start, chosen, self._fleet)
        self._board = Leaderboard(space, self._fleet, self._limits, self._observer)
        Search(planned, self._start, chosen, space, self._board).run()
        if not self._board.ranking:
            first = self._board.trials[0]
            # A trial that its estimate ruled out has the status "planned".
            status = (
                "oom" if first.status == "planned" and first.reason != NO_TIME else first.status
            )
            return self._ended(Tuning(case=first.case, status=status, reason=first.reason))
        race = self._race()
        winner, *others = self._board.ranking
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
        seconds, cap = self._limits.budget_seconds - self._board.left(), self._start.memory_cap
        return replace(
            found, trials=tuple(self._board.trials), seconds=seconds, memory_cap_bytes=cap
        )

    def _race(self) -> Comparison | None:
        """Leaves the faster of the two leaders first in the ranking."""
        two = self._board.ranking[:2]
        # A race has two pairs at least, each a little longer than the two trials.
        if len(two) < 2 or self._board.left() < 2 * sum(each.trial.seconds for each in two):
            return None
        seconds = _RACE_SHARE * self._board.left()
        leader, runner_up = (single_sweep(each.options) for each in two)
        limits = replace(self._limits, budget_seconds=seconds)
        (race,) = race_suites(runner_up, leader, limits, self._observer)
        for note in (each for each in race.notes if "stalled: " in each):
            self._observer.on_notice(f"in the race, {note}.")
        if race.ratio and race.ratio.value < 1:
            self._board.ranking[:2] = reversed(two)
            return race.reversed(self._limits.threshold)
        return race

    def _capacity(self, winner: Tried) -> Capacity:
        case = winner.trial.case
        trials = (each.trial for each in self._board.ranking)
        alike = [
            trial
            for trial in trials
            if trial.case.with_batching(case.batching) == case
            and trial.case.tensor_parallel == case.tensor_parallel
            and (trial.case.accumulate > 1) == (case.accumulate > 1)
        ]
        latest = largest = max(alike, key=lambda trial: trial.case.batch_size)

        def probe(batch: int) -> Trial | None:
            nonlocal latest
            # At a scale of 1, fp16 skips no update.
            options = replace(winner.options, batch_size=(batch,), warmup=0, loss_scale=1.0)
            # The second micro-batch takes as much memory as any later one.
            options = replace(options, global_batch_size=(), accumulate=(min(2, case.accumulate),))
            (planned,) = make_plan(options, self._fleet)
            steps_seconds = 2 * planned.case.global_batch_size / (latest.samples_per_second or 1)
            if self._board.left() < max(1, steps_seconds):
                return None
            self._board.announce()
            # As `run` would, had it run out of memory with them.
            trial, _ = try_fit(planned.with_low_memory(), self._board.left(), self._observer)
            latest = trial if trial.samples_per_second else latest
            return trial

        return find_capacity(
            largest, probe, self._start.memory_cap if case.device == "cpu" else None
        )


def _tuned_variables(planned: Planned, record: Record) -> dict[str, str]:
    """With the values that the worker really had."""
    case, found = record.case, record.environment.variables if record.environment else {}
    of_host = FRAMEWORKS[case.framework].host_variables() if case.tuning else {}
    tuned = [*allocator_variables(case), *dict(planned.variables), *of_host]
    return {name: found[name] for name in tuned if name in found}
