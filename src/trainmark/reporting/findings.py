"""The sentences with which the report answers, the most pressing first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from trainmark.reporting import formatting
from trainmark.reporting.changes import (
    dated_change_text,
    differences_text,
    history_names,
    slow_host_texts,
)
from trainmark.reporting.leads import (
    THRESHOLD,
    by_machine,
    dates_text,
    machines_text,
    noise_text,
    ranking_text,
    warning_text,
)
from trainmark.reporting.names import hosts_name, machine_names, workload_titles
from trainmark.results.changes import differences_of, latest_drop, work_differences
from trainmark.results.history import History
from trainmark.results.overview import Overview
from trainmark.results.ranking import ratio
from trainmark.results.result import Result, measured_records
from trainmark.results.standings import Entry, standings
from trainmark.results.summary import Summary
from trainmark.results.verdicts import verdict

Kind = Literal["change", "slow host", "variants", "work", "low result", "machines", "ranking"]
Tone = Literal["bad", "good", "plain"]
_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good"}


@dataclass(frozen=True)
class Finding:
    kind: Kind
    subject: str
    text: str
    tone: Tone = "plain"
    # The one that it is about, if any.
    history: History | None = None


def findings(overview: Overview, whole: Mapping[str, Result]) -> list[Finding]:
    """`whole` has the results of `overview.needed_runs()`, by their `summary_id`."""
    names = history_names(overview)
    found = []
    for change in overview.changes:
        line, tone = overview.history_of(change), _TONES[change.verdict]
        tone = "plain" if change.until or line.is_superseded or overview.is_dormant(line) else tone
        found.append(
            Finding("change", names[line], dated_change_text(overview, change), tone, line)
        )
    for line, text in slow_host_texts(overview):
        found.append(Finding("slow host", names[line], text, "bad", line))
    for line in overview.current:
        if pair := overview.variants(line):
            found.append(Finding("variants", names[line], *_variants(*pair, whole), line))
        is_said = pair == tuple(line.rounds[-2:]) or overview.typical(line) is not line.rounds[-1]
        if not is_said and (drop := latest_drop(line)):
            found.append(Finding("low result", names[line], _low_result(line, drop), history=line))
    for old, new in overview.changes_of_work():
        found.append(Finding("work", names[new], _other_work(old, new), history=new))
    return [*found, *_standings(standings(overview, whole))]


def _variants(first: Summary, second: Summary, whole: Mapping[str, Result]) -> tuple[str, Tone]:
    a, b = whole[first.id], whole[second.id]
    found = ratio(measured_records(b), measured_records(a))
    names = [f'"{each.label}"' for each in (first, second)]
    facts = [dict(each.facts) | {"the host": hosts_name(each.hosts)} for each in (first, second)]
    cause = differences_text(differences_of(*facts))
    rates = " against ".join(formatting.number(each.rate or 0) for each in (second, first))
    way = "faster" if found.value >= 1 else "slower"
    margin = f"{formatting.percent(abs(found.value - 1))} {way}"
    sentences = [
        f"{names[1]} is {margin} than {names[0]}: {rates} {second.unit}.",
        noise_text(found, a, b, noun="difference"),
        f"Between them, {cause}." * bool(cause),
        *(dates_text(second, first) or [f"Both were measured on {second.date}."]),
        *warning_text(names[1], b),
        *warning_text(names[0], a),
    ]
    return " ".join(filter(None, sentences)), _TONES.get(verdict(found, THRESHOLD), "plain")


def _low_result(line: History, drop: float) -> str:
    return (
        f"Its latest result, of {line.rounds[-1].date}, is {drop:.0%} below those before it. "
        "The next run will tell whether that lasts."
    )


def _other_work(old: History, new: History) -> str:
    start = next(each for each in new.measured if each.time >= old.measured[-1].time)
    what = differences_text(work_differences(old, new))
    return (
        f"Its work changed on {start.date}, when {what}. "
        f"The {formatting.plural(len(old.measured), 'result')} of the earlier work "
        f"{'is' if len(old.measured) == 1 else 'are'} not compared with the later."
    )


def _standings(workloads: Sequence[Sequence[Entry]]) -> Iterator[Finding]:
    hardware = machine_names(each.machine for entries in workloads for each in entries)
    for title, entries in zip(workload_titles(workloads), workloads, strict=True):
        machines = by_machine(entries)
        if len(machines) > 1:
            yield Finding("machines", title, machines_text(machines))
        for machine, ranked in machines.items():
            # The machines' sentence has said all there is of one that has a single case.
            if ranked[1:] or len(machines) != 2:
                where = f" on {hardware[machine]}" * (len(hardware) > 2 or len(machines) > 1)
                yield Finding("ranking", title + where, ranking_text(ranked))
