"""The latest results of each workload, the fastest first, and whether a lead is more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainmark.results.history import History
from trainmark.results.identity import same_case, workload_key
from trainmark.results.machine import Machine, hosts_of, machine_of
from trainmark.results.overview import Overview
from trainmark.results.ranking import ratio
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import Estimate
from trainmark.results.summary import Summary, seconds_of


@dataclass(frozen=True, eq=False)
class Entry:
    """A latest result, whole."""

    history: History
    summary: Summary
    result: Result
    # It stands for its case on its machine. The others are of other hosts with that hardware.
    is_typical: bool

    @property
    def rate(self) -> float:
        return self.summary.rate or 0

    @property
    def machine(self) -> Machine | None:
        return self.history.machine


def standings(overview: Overview, whole: Mapping[str, Result]) -> list[list[Entry]]:
    """One list for each workload, in the order of their first results.

    `whole` has the results of `overview.needed_runs()`, by their `summary_id`.
    """
    grouped: dict[object, list[Entry]] = {}
    for line in overview.current:
        typical = overview.typical(line)
        for each in overview.shown(line):
            entry = Entry(line, each, whole[each.id], each is typical)
            grouped.setdefault(workload_key(entry.result), []).append(entry)
    return [sorted(group, key=lambda each: each.rate, reverse=True) for group in grouped.values()]


def lead(best: Result, second: Result) -> Estimate:
    is_best_of_run = best.run_id == second.run_id and best.relative and best.relative.value == 1
    if is_best_of_run and second.relative:
        # As the run's own table has it, which allows for the luck of the fastest.
        return second.relative.inverse()
    return ratio(measured_records(best), measured_records(second))


def latest_explained(results: Sequence[Result]) -> list[Result]:
    """For each case on each host: its latest advice, and its latest difference from another."""
    found: dict[object, Result] = {}
    for each in sorted((each for each in results if each.explanation), key=_time):
        record, is_difference = each.records[-1], each.explanation and each.explanation.difference
        found[same_case(record), machine_of(record), hosts_of(record), bool(is_difference)] = each
    return sorted(found.values(), key=_time, reverse=True)


def _time(result: Result) -> float:
    return seconds_of(result.records[-1].created)
