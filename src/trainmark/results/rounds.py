"""From the results of many hosts to the points of one history, which no one host can move."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from trainmark.results.summary import CODE, COMMIT, Summary

Hosts = tuple[str, ...]

_HOUR = 3600
# The most between two hosts of one round, and from its first to its last. Hosts that come back
# are a fleet, which may take its time. Others may be one runner under many names.
ROUND_GAP_SECONDS = _HOUR / 2
_OF_STRANGERS, _OF_A_FLEET = (ROUND_GAP_SECONDS, 2 * _HOUR), (4 * _HOUR, 20 * _HOUR)
SLOW_HOST = -math.log(0.9)
_RECENT_SECONDS = 7 * 24 * _HOUR


def log_rate(result: Summary) -> float:
    assert result.rate
    return math.log(result.rate)


def median_of(results: Sequence[Summary]) -> Summary:
    """The faster of two, so that one slow host is never taken for the fleet."""
    return results[0] if len(results) == 1 else sorted(results, key=log_rate)[len(results) // 2]


def rounds_of(measured: Sequence[Summary]) -> dict[Summary, Summary]:
    """For each result that is part of a round, the one that stands for that round."""
    counts = Counter(each.hosts for each in measured)
    fleet = {hosts for hosts, count in counts.items() if count > 1}
    apart = _apart(measured, fleet) if fleet and len(counts) > 1 else set()
    found: dict[Summary, Summary] = {}
    for members in _bursts([each for each in measured if each not in apart] or measured, fleet):
        if len(members) == 1 or _is_a_sequence(members, fleet):
            found.update(zip(members, members, strict=True))
        else:
            latest = {each.hosts: each for each in members}
            found.update(dict.fromkeys(members, median_of(list(latest.values()))))
    return found


def _bursts(results: Sequence[Summary], fleet: Collection[Hosts]) -> Iterator[list[Summary]]:
    members: list[Summary] = []
    runs: dict[Hosts, str] = {}
    for each in results:
        if members and not _joins(each, members, runs, fleet):
            yield members
            members, runs = [], {}
        members.append(each)
        runs[each.hosts] = each.run_id
    if members:
        yield members


def _joins(
    new: Summary, members: list[Summary], runs: dict[Hosts, str], fleet: Collection[Hosts]
) -> bool:
    first, last = members[0], members[-1]
    if new.hosts in runs:
        # A run that was resumed after an edit holds a case twice, and the later stands.
        return runs[new.hosts] == new.run_id and new.time - last.time <= ROUND_GAP_SECONDS
    gap, span = _OF_A_FLEET if new.hosts in fleet and last.hosts in fleet else _OF_STRANGERS
    is_soon = new.time - last.time <= gap and new.time - first.time <= span
    return is_soon and _code(last) == _code(new)


def _is_a_sequence(members: Sequence[Summary], fleet: Collection[Hosts]) -> bool:
    """Strangers whose software or label changes for good are runs, one after another."""
    setups = [key for key, _ in itertools.groupby((each.facts, each.label) for each in members)]
    return 1 < len(setups) == len(set(setups)) and not any(r.hosts in fleet for r in members)


def _code(result: Summary) -> list[str]:
    return [value for name, value in result.facts if name in (COMMIT, CODE)]


def _apart(measured: Sequence[Summary], fleet: Collection[Hosts]) -> set[Summary]:
    """Those on one side of the other hosts, before and after. A change of all has one side only."""
    before, after = _sides(measured), _sides(measured[::-1])
    apart = {r for r in measured if r.hosts in fleet and before[r] and before[r] == after[r]}
    # Near an end or a change there is only one side to go by, so a host stays as it was.
    forwards = measured, before, after
    for results, known, other in (forwards, (measured[::-1], after, before), forwards):
        was_apart: dict[Hosts, bool] = {}
        for last, each in itertools.pairwise([results[0], *results]):
            is_beside = last.hosts != each.hosts and abs(each.time - last.time) <= ROUND_GAP_SECONDS
            is_known = was_apart.get(each.hosts) or (is_beside and other[each] is None)
            if each.hosts in fleet and known[each] and is_known:
                apart.add(each)
            was_apart[each.hosts] = each in apart
    return apart


def _sides(results: Iterable[Summary]) -> dict[Summary, int | None]:
    """1 or -1 where it is well off the median of the hosts seen lately. None if it is alone."""
    latest: dict[Hosts, Summary] = {}
    values: list[float] = []
    found: dict[Summary, int | None] = {}
    for each in results:
        if each.hosts in latest:
            values.remove(log_rate(latest.pop(each.hosts)))
        latest[each.hosts] = each
        bisect.insort(values, own := log_rate(each))
        while abs(each.time - (oldest := next(iter(latest.values()))).time) > _RECENT_SECONDS:
            values.remove(log_rate(latest.pop(oldest.hosts)))
        gap = own - values[len(values) // 2]
        found[each] = (gap > SLOW_HOST) - (gap < -SLOW_HOST) if len(values) > 1 else None
    return found
