"""What a store says now: what changed, which hosts are slow or failing, and the latest results."""

import bisect
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trainmark.results.changes import Change, by_importance, changes_of
from trainmark.results.history import History, histories
from trainmark.results.rounds import SLOW_HOST, Hosts, log_rate, median_of
from trainmark.results.statistics import USUAL_NOISE
from trainmark.results.summary import Summary, seconds_of

# A host that others have gone on without for this long was a passing one, such as a CI runner.
_FORGOTTEN_SECONDS = 14 * 24 * 3600
_DORMANT_SECONDS = 60 * 24 * 3600
_FALSE_ALARMS = 0.001
_MOST_HOSTS, _MOST_LABELS, _MOST_RUNS = 4, 5, 200


@dataclass(frozen=True)
class SlowHost:
    history: History
    result: Summary
    # The median of the hosts' latest results, and how many other hosts there are.
    usual: Summary
    peers: int

    @property
    def usual_rate(self) -> float:
        return self.usual.rate or 0


@dataclass(frozen=True)
class Failure:
    """A host's last try of a case, which gave no number."""

    history: History
    result: Summary


class Overview:
    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.summaries = summaries
        self.histories = histories(summaries)
        # Oldest first, for each history.
        self.changes_in = {line: changes_of(line) for line in self.histories}
        self._histories_of = {id(c): line for line, each in self.changes_in.items() for c in each}
        self._newest = max((each.results[-1].time for each in self.histories), default=0)
        changes = by_importance(c for each in self.changes_in.values() for c in each)
        self.changes = sorted(changes, key=lambda each: self.is_dormant(self.history_of(each)))
        # Those that are charted and ranked.
        self.current = [each for each in self.histories if each.measured and not each.is_superseded]
        self._variants = dict(_variants(self.current))
        slow = (each for line in self.current for each in _slow_hosts(line, self.changes_in[line]))
        self.slow_hosts = sorted(slow, key=lambda each: (each.result.rate or 0) / each.usual_rate)
        # Newest first, and the unsupported last.
        self.failures = sorted(
            _failures(self.histories),
            key=lambda each: (each.result.status == "unsupported", -each.result.time),
        )

    def history_of(self, change: Change) -> History:
        return self._histories_of[id(change)]

    def changes_of_work(self) -> Iterator[tuple[History, History]]:
        """Each current history whose case did other work before, after the last such."""
        ended = (each for each in self.histories if each.is_superseded)
        in_time = sorted(ended, key=lambda each: each.measured[-1].time)
        last = {(each.case, each.machine): each for each in in_time}
        for line in self.current:
            old = last.get((line.case, line.machine))
            if old and old.measured[-1].time <= line.measured[-1].time:
                yield old, line

    def typical(self, history: History) -> Summary:
        """What stands for a case on a machine: its latest round that is not a slow host's."""
        slow = {each.result.hosts for each in self.slow_hosts if each.history is history}
        sound = (each for each in reversed(history.rounds) if each.hosts not in slow)
        return next(sound, history.rounds[-1])

    def shown(self, history: History) -> list[Summary]:
        """Each host's latest. Of many hosts, the typical one and the slowest that stand out."""
        if len(history.latest) <= _MOST_HOSTS:
            return list(dict.fromkeys([self.typical(history), *history.latest.values()]))
        slow = [each.result for each in self.slow_hosts if each.history is history]
        return list(dict.fromkeys([self.typical(history), *slow[:_MOST_HOSTS]]))

    def is_dormant(self, history: History) -> bool:
        """Long unmeasured, as on a card that has been taken out."""
        return self._newest - history.results[-1].time > _DORMANT_SECONDS

    def variants(self, history: History) -> tuple[Summary, Summary] | None:
        """Of its case's latest two labels on its machine, in order, if it has the later."""
        return self._variants.get(history)

    def needed_runs(self) -> set[str]:
        """Those whose whole results a report reads. For the rest, the summaries are enough."""
        needed = [
            each
            for line in self.current
            for each in (*self.shown(line), *(self.variants(line) or ()))
        ]
        special = [s for s in self.summaries if s.is_explained or s.is_scored or s.has_verdict]
        # The last two, since a run that was cut short must not hide the one before it.
        runs: dict[object, list[str]] = {}
        for each in sorted(special, key=lambda each: each.time):
            key = each.case, each.machine, each.hosts, each.label, each.is_explained
            runs.setdefault(key, []).append(each.run_id)
        latest = {run for each in runs.values() for run in each[-2:]}
        in_order = [run for run in dict.fromkeys(s.run_id for s in special) if run in latest]
        return {each.run_id for each in needed} | set(in_order[-_MOST_RUNS:])


def _variants(lines: Sequence[History]) -> Iterator[tuple[History, tuple[Summary, Summary]]]:
    """Labels that take turns have a history each, and are compared all the same."""
    alike: dict[object, list[History]] = {}
    for line in lines:
        key = replace(line.case, track=None), line.machine, frozenset(line.work.items())
        alike.setdefault(key, []).append(line)
    for group in alike.values():
        found = {r: line for line in group for r in line.measured if r.label is not None}
        if len(labels := {each.label for each in found}) < 2:
            continue
        second, *earlier = sorted(found, key=lambda each: each.time)[::-1]
        first = next(each for each in earlier if each.label != second.label)
        # Many labels with digits are the names of builds, whose changes the history tells.
        if len(labels) <= _MOST_LABELS or not re.search(r"\d", f"{first.label}{second.label}"):
            same_host = (r for r in earlier if (r.label, r.hosts) == (first.label, second.hosts))
            yield found[second], (next(same_host, first), second)


def _slow_hosts(history: History, changes: Sequence[Change]) -> Iterator[SlowHost]:
    """A host is held only to those measured between the same two changes."""
    if len(history.latest) < 2:
        return
    edges, newest = [seconds_of(each.created) for each in changes], history.measured[-1].time
    stretches: dict[int, list[Summary]] = {}
    for each in history.latest.values():
        began = history.round_of(each).time
        stretches.setdefault(bisect.bisect(edges, began + 1e-3), []).append(each)
    for peers in (each for each in stretches.values() if each[1:]):
        labels = {each.label for each in peers} - {None}
        if len(peers) == len(labels) == 2 and len(history.measured) == 2:
            # Such as "before" and "after", each in a container of its own.
            continue
        usual = median_of(peers)
        gaps = [log_rate(usual) - log_rate(each) for each in peers]
        # The median of few gaps says little, and may be a slow host's own.
        spread = 1.483 * statistics.median_low(map(abs, gaps)) if peers[7:] else 0
        bar = statistics.NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(peers))
        for each, gap in zip(peers, gaps, strict=True):
            noise = max(USUAL_NOISE, spread, each.error)
            is_slow = gap > max(SLOW_HOST, bar * noise)
            if is_slow and newest - each.time < _FORGOTTEN_SECONDS:
                yield SlowHost(history, each, usual, len(peers) - 1)


def _failures(lines: Sequence[History]) -> Iterator[Failure]:
    last: dict[tuple[object, Hosts], Failure] = {}
    measured: dict[object, float] = {}
    for line in lines:
        for each in {result.hosts: result for result in line.results}.values():
            known = last.get(key := (line.case, each.hosts))
            if not known or known.result.time <= each.time:
                last[key] = Failure(line, each)
        for machine in (line.machine, None) if line.measured else ():
            key_of_machine = line.case, machine
            measured[key_of_machine] = max(measured.get(key_of_machine, 0), line.measured[-1].time)
    for (case, hosts), found in last.items():
        since = measured.get((case, found.history.machine), 0) - found.result.time
        # One whose host is unknown may be of whichever host has measured the case since.
        if not found.result.rate and since <= (_FORGOTTEN_SECONDS if hosts else 0):
            yield found
