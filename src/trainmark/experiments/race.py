"""A against B: pairs off the cases of two suites, and races each pair."""

import contextlib
from collections.abc import Iterator

from trainmark.errors import InputError
from trainmark.experiments.preflight import preflight
from trainmark.experiments.race_pair import RaceLimits, flags_of_a_race, race_pair
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series, new_id
from trainmark.options.commands import shared_options
from trainmark.options.declarations import OPTIONS
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import plan_notices, plan_suite
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.differences import case_facts, changes, describe_side
from trainmark.results.push import push_records
from trainmark.results.verdicts import Comparison
from trainmark.schema.record import Record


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
                    planned=planned,
                    position=position,
                    label=" ".join(filter(None, [suite.options.label, name])),
                    run_id=run_id,
                )
                for planned, suite, name, run_id in zip(pair, (a, b), "AB", run_ids, strict=True)
            ]
            yield race_pair(sides, recorder, a, limits, len(pairs))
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
    plans, notices, b = [], [], b.named_apart_from(a)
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
    return changes(case_facts(a.case) | flags_of_a_race(a), case_facts(b.case) | flags_of_a_race(b))
