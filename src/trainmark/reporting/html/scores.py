"""The report's scores: one for each machine, side by side where they are on one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainmark.reporting.names import UNKNOWN_HOST, hosts_name
from trainmark.reporting.scores import score_rows
from trainmark.results.history import History
from trainmark.results.overview import Overview
from trainmark.results.result import Result
from trainmark.results.score import Score, scorings
from trainmark.results.summary import Summary

# Of a run of the suite: its last result with a number, in that result's history.
_Places = dict[str | None, tuple[History, Summary]]


@dataclass(frozen=True)
class ScoreRow:
    cells: Sequence[str]
    is_slow: bool


@dataclass(frozen=True)
class ScoreTable:
    title: str
    best: Score
    headings: Sequence[str]
    # The highest score first: each machine's, and those of its slow hosts.
    rows: Sequence[ScoreRow]
    # Of every host, where those are more.
    every_row: Sequence[ScoreRow]


def score_tables(
    results: Sequence[Result], overview: Overview
) -> tuple[list[ScoreTable], list[str]]:
    """With a line for each host whose latest run gave none."""
    if not (found := scorings(results)):
        return [], []
    scored = [(line, r) for line in overview.histories for r in line.results if r.is_scored]
    scored.sort(key=lambda pair: pair[1].time)
    hosts = {each.run_id: each.hosts[0] for _, each in scored if each.hosts}
    places: _Places = {each.run_id: (line, each) for line, each in scored if each.rate}
    by_scale: dict[str, dict[object, dict[object, Score]]] = {}
    unscored: dict[str, str] = {}
    for run_id, scoring in found.items():
        host = hosts.get(str(run_id), UNKNOWN_HOST)
        unscored.pop(host, None)
        if score := scoring.score:
            place = _place(score, places[run_id][0], overview) if run_id in places else None
            alike = by_scale.setdefault(score.scale, {})
            alike.setdefault((place, score.hardware), {})[score.hosts] = score
        else:
            unscored[host] = f"The latest run on {host} has no score: {scoring.reason}."
    slow = {each.result.run_id for each in overview.slow_hosts}
    tables = [
        _table(scale, [list(each.values()) for each in machines.values()], places, slow)
        for scale, machines in by_scale.items()
    ]
    return tables, list(unscored.values())


def _place(score: Score, line: History, overview: Overview) -> object:
    """A label has its own row only where the findings compare it. Others name passing builds."""
    compared = [each.label for each in overview.variants(line) or ()]
    return line.machine, line.case.track, score.label if score.label in compared else None


def _table(scale: str, machines: list[list[Score]], places: _Places, slow: set[str]) -> ScoreTable:
    typical = {
        _typical([s for s in scores if s.run_id not in slow] or scores, places): len(scores)
        for scores in machines
    }
    best = max(typical, key=lambda score: score.value)
    every = sorted((s for scores in machines for s in scores), key=lambda score: -score.value)
    names = [", ".join(filter(None, [hosts_name(s.hosts), s.label])) for s in every]
    figures = {heading: cells for heading, *cells in score_rows(every)}
    columns = {"Hardware": figures.pop("Hardware")} | figures
    columns["vs best"] = [f"{score.value / best.value:.2f}x" for score in every]
    columns["Host"] = names
    columns["UTC"] = [str(score.created)[:16].replace("T", " ") for score in every]
    headings, cells = list(columns), list(zip(*columns.values(), strict=True))
    rows = dict(zip(every, _rows(every, cells, typical, slow), strict=True))
    shown = [row for score, row in rows.items() if score in typical or row.is_slow]
    return ScoreTable(scale, best, headings, shown, list(rows.values()) * (len(rows) > len(shown)))


def _rows(
    scores: Sequence[Score],
    cells: Sequence[Sequence[str]],
    typical: dict[Score, int],
    slow: set[str],
) -> Iterator[ScoreRow]:
    for score, (hardware, *others) in zip(scores, cells, strict=True):
        is_slow, count = score.run_id in slow, typical.get(score, 1)
        note = f", slow host {hosts_name(score.hosts)}" * is_slow
        note = note or f", typical of {count:,} hosts" * (count > 1)
        yield ScoreRow([hardware + note, *others], is_slow)


def _typical(scores: Sequence[Score], places: _Places) -> Score:
    """The latest, or the median of the hosts that were scored in one round with it."""
    last = max(scores, key=lambda score: str(score.created))
    if last.run_id not in places:
        return last
    line, result = places[last.run_id]
    runs = {r.run_id for r in line.measured if line.round_of(r) is line.round_of(result)}
    together = sorted((s for s in scores if s.run_id in runs), key=lambda score: score.value)
    return together[len(together) // 2]
