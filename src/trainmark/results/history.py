"""Each case's results on one machine over time, and what counts as the latest on each host."""

import bisect
import functools
import itertools
import operator
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from trainmark.results.identity import SameCase
from trainmark.results.machine import Machine
from trainmark.results.rounds import ROUND_GAP_SECONDS, Hosts, rounds_of
from trainmark.results.summary import Facts, Summary

_SPELLS_OF_A_JOB = 3
_by_time = operator.attrgetter("time")


@dataclass(eq=False)
class History:
    """The same case, doing the same work, on equal hardware."""

    case: SameCase
    # None where no record says.
    machine: Machine | None
    # Oldest first, with those that have no number.
    results: list[Summary] = field(default_factory=list)
    work: dict[str, str] = field(default_factory=dict)
    # Its machine has since measured other work under this case's name.
    is_superseded: bool = False

    @functools.cached_property
    def measured(self) -> list[Summary]:
        return [each for each in self.results if each.rate]

    @functools.cached_property
    def latest(self) -> dict[Hosts, Summary]:
        """Each host's last result that has a number. No later failure hides it."""
        return {each.hosts: each for each in self.measured}

    @functools.cached_property
    def rounds(self) -> list[Summary]:
        """One result for each time that it was measured. A fleet counts once, by its median."""
        return list(dict.fromkeys(self._medians.values()))

    def round_of(self, result: Summary) -> Summary:
        """The one that stands for its round. That of a host that stands apart has none."""
        return self._medians.get(result, result)

    @functools.cached_property
    def _medians(self) -> dict[Summary, Summary]:
        return rounds_of(self.measured)


def usual_error(results: Iterable[Summary]) -> float:
    return statistics.median(each.error for each in results)


def histories(summaries: Iterable[Summary]) -> list[History]:
    """In the order of their first results."""
    in_time = sorted(summaries, key=_by_time)
    by_case: dict[SameCase, list[Summary]] = defaultdict(list)
    for each in in_time:
        by_case[each.case].append(each)
    machines = _Machines(in_time)
    found = [line for results in by_case.values() for line in _of_one_case(results, machines)]
    return sorted(found, key=lambda line: line.results[0].time)


class _Machines:
    """Where a result ran that ended before a worker could describe its host."""

    def __init__(self, in_time: Sequence[Summary]) -> None:
        self._in_time = in_time
        self._single: dict[object, Machine | None] = {}

    @functools.cached_property
    def _known(self) -> dict[object, list[Summary]]:
        known: dict[object, list[Summary]] = defaultdict(list)
        for each in self._in_time:
            if each.machine:
                for place in (each.hosts, each.run_id, None):
                    known[place, each.case.case.device].append(each)
        return known

    def of(self, result: Summary) -> Machine | None:
        """That of its host at the time. Else, for a failure, the only one of its run or store."""
        device = result.case.case.device
        if known := self._known.get((result.hosts, device)):
            return known[max(0, bisect.bisect(known, result.time, key=_by_time) - 1)].machine
        if result.rate:
            return None
        return (not result.hosts and self._only(result.run_id, device)) or self._only(None, device)

    def _only(self, run_id: str | None, device: str) -> Machine | None:
        if (run_id, device) not in self._single:
            found = {each.machine for each in self._known.get((run_id, device), ())}
            self._single[run_id, device] = found.pop() if len(found) == 1 else None
        return self._single[run_id, device]


def _of_one_case(results: list[Summary], machines: _Machines) -> list[History]:
    # The one repeat of `explain` stands only for a case that has no other on its machine.
    plain = {each.machine for each in results if not each.is_explained}
    alone = {each.machine: each for each in results if each.machine not in plain}
    results = [r for r in results if not r.is_explained or alone.get(r.machine) is r]
    by_machine: dict[Machine | None, list[Summary]] = defaultdict(list)
    for each in results:
        by_machine[each.machine or machines.of(each)].append(each)
    return [
        line
        for machine, of_machine in by_machine.items()
        for track, of_track in _tracks(of_machine).items()
        for line in _by_work(replace(results[0].case, track=track), machine, of_track)
    ]


def _tracks(results: list[Summary]) -> dict[str | None, list[Summary]]:
    """A label that keeps coming back between others is a job of its own, such as "stable"."""
    spells = Counter(label for label, _ in itertools.groupby(each.label for each in results))
    jobs = {label for label, count in spells.items() if count >= _SPELLS_OF_A_JOB}
    if not jobs or _labels_name_hosts(results):
        return {None: results}
    tracks: dict[str | None, list[Summary]] = defaultdict(list)
    for each in results:
        name = "no label" if each.label is None else f'"{each.label}"'
        tracks[name if each.label in jobs else "other labels"].append(each)
    return tracks


def _labels_name_hosts(results: Sequence[Summary]) -> bool:
    hosts = {each.hosts for each in results}
    return len(results) / 2 >= len(hosts) == len({(each.hosts, each.label) for each in results})


def _by_work(case: SameCase, machine: Machine | None, results: list[Summary]) -> list[History]:
    lines: list[History] = []
    current: dict[Hosts, History] = {}
    for each in results:
        line = None if each.rate else current.get(each.hosts)
        line = line or next((h for h in reversed(lines) if _agrees(h.work, each.work)), None)
        if not line:
            lines.append(line := History(case, machine))
        line.results.append(each)
        line.work.update(each.work)
        if each.rate:
            current[each.hosts] = line
    ends = {line: line.measured[-1].time for line in lines if line.measured}
    newest, standing = max(ends.values(), default=0), set(current.values())
    for line, end in ends.items():
        # A host may differ from the rest of its fleet, in its copy of the data for one.
        line.is_superseded = newest - end > ROUND_GAP_SECONDS or line not in standing
    return lines


def _agrees(known: dict[str, str], work: Facts) -> bool:
    """What either did not record counts as equal."""
    return all(known.get(name, value) == value for name, value in work)
