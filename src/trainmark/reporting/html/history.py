"""A chart for each case's history on one machine, with those that changed first."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainmark.reporting import formatting
from trainmark.reporting.changes import change_text, differences_text
from trainmark.reporting.html.charts import Chart, Level, Line, Plot, Remark, interval_text, short
from trainmark.reporting.html.colours import Colours
from trainmark.reporting.html.failures import is_failed
from trainmark.reporting.names import hosts_name
from trainmark.results.changes import Change, work_differences
from trainmark.results.history import History
from trainmark.results.overview import Overview
from trainmark.results.summary import Summary, seconds_of

_LONGEST_REASON = 200


def history_charts(
    overview: Overview, names: Mapping[History, str], colours: Colours, noted: Sequence[History]
) -> dict[History, Chart]:
    """After those that changed come the `noted`, which have a finding or a failure."""
    changed = map(overview.history_of, overview.changes)
    ordered = dict.fromkeys([*changed, *noted, *overview.current, *overview.histories])
    successors = dict(overview.changes_of_work())
    charts: dict[History, Chart] = {}
    for line in filter(_has_a_past, ordered):
        changes = overview.changes_in[line]
        section = "What changed" if changes else "History"
        section = "Earlier work" if line.is_superseded else section
        colour = colours.of(line.machine, line.case.case.framework)
        unit = str(line.measured[0].unit)
        plot = Plot(list(_lines(line, colour)), "UTC", unit, "date", levels=_levels(line, changes))
        remarks = [*map(_remark, changes[::-1]), *_notes(line, successors.get(line))]
        caption = f"{unit}; {_span(line)}"
        anchor = f"history-{len(charts) + 1}"
        charts[line] = Chart(section, names[line], caption, plot, remarks, anchor)
    return charts


def _has_a_past(line: History) -> bool:
    has_failures = len(line.results) > len(line.measured)
    return bool(line.measured) and (len(line.rounds) > 1 or has_failures or line.is_superseded)


def _span(line: History) -> str:
    dates = " to ".join(dict.fromkeys(each.date for each in (line.results[0], line.results[-1])))
    hosts = list(line.latest)
    where = f"{len(hosts):,} hosts of equal hardware" if hosts[1:] else hosts_name(hosts[0])
    return f"{formatting.plural(len(line.measured), 'result')} on {where}, {dates}"


def _lines(line: History, colour: str) -> Iterator[Line]:
    is_pooled = len(line.rounds) < len(line.measured)
    yield Line(name="median" if is_pooled else "rate", colour=colour, **_points(line, line.rounds))
    if is_pooled:
        every = _points(line, line.measured)
        yield Line(name="every result", colour="grey", kind="dots", is_shown=False, **every)
    if failed := [each for each in line.results if not each.rate]:
        times = [each.time for each in line.rounds]
        # On the line, at the rate that the case last had.
        before = (line.rounds[max(0, bisect.bisect(times, each.time) - 1)] for each in failed)
        yield Line(
            name="no number",
            colour="bad",
            kind="failures",
            x=[int(each.time) for each in failed],
            y=[short(each.rate or 0) for each in before],
            texts=[each.status for each in failed],
            remarks=[f"{hosts_name(each.hosts)}: {_cut(each.reason)}" for each in failed],
        )


def _points(line: History, results: Sequence[Summary]) -> dict[str, Any]:
    found: dict[str, Any] = {
        "x": [int(each.time) for each in results],
        "y": [short(each.rate or 0) for each in results],
        "texts": [f"{formatting.number(r.rate or 0)} ({interval_text(r)})" for r in results],
    }
    # What all its points share is not sent with each.
    if len(line.latest) > 1 or len({each.label for each in results}) > 1:
        found["remarks"] = [", ".join([*r.hosts, r.label] if r.label else r.hosts) for r in results]
    return found


def _levels(line: History, changes: Sequence[Change]) -> list[Level]:
    if not changes:
        return []
    edges = [line.rounds[0].time, *(seconds_of(c.created) for c in changes), line.rounds[-1].time]
    first, *spans = itertools.pairwise(map(int, edges))
    levels = [Level(*first, short(changes[0].before), formatting.number(changes[0].before))]
    for span, each in zip(spans, changes, strict=True):
        size, text = f"{each.ratio.value - 1:+.0%}", formatting.number(each.after)
        levels.append(Level(*span, short(each.after), text, size, each.verdict == "slower"))
    return levels


def _remark(change: Change) -> Remark:
    tone = "plain" if change.until else "bad" if change.verdict == "slower" else "good"
    text = change_text(change)
    every = [
        f"{each.name}: from {each.before or 'unset'} to {each.after or 'unset'}"
        for each in change.differences
    ]
    values = [value for each in change.differences for value in (each.before, each.after)]
    is_whole = all(each.name in text for each in change.differences)
    is_whole = is_whole and all(value in text for value in values if value)
    return Remark(text, tone, () if is_whole else every)


def _notes(line: History, successor: History | None) -> Iterator[Remark]:
    if failed := [each for each in line.results if not each.rate]:
        last = failed[-1]
        which = "The last" if failed[1:] else "It"
        yield Remark(
            f"{formatting.plural(len(failed), 'run')} gave no number. {which} was on "
            f"{hosts_name(last.hosts)}, on {last.date}: {last.status}.",
            "bad" if last is line.results[-1] and is_failed(last.status) else "plain",
        )
    if len(line.rounds) < len(line.measured):
        yield Remark("Hosts that were measured together are one point, and none alone moves it.")
    if successor:
        differing = work_differences(line, successor)
        yield Remark(f"After this, {differences_text(differing) or 'the work changed'}.")


def _cut(reason: str | None) -> str:
    text = reason or "no reason was stored"
    return text[:_LONGEST_REASON] + "..." * (len(text) > _LONGEST_REASON)
