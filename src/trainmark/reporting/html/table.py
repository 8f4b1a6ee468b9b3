"""The report's table of results, as the data from which table.js draws it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trainmark.reporting import formatting, labels
from trainmark.reporting.columns import Column, columns
from trainmark.reporting.command import reproducing_command
from trainmark.reporting.html.colours import Colours
from trainmark.reporting.html.failures import is_failed
from trainmark.reporting.names import machine_names
from trainmark.results.figure import Shown, point
from trainmark.results.metrics import RATES, THROUGHPUT_INTERVAL, shown_in
from trainmark.results.naming import listed
from trainmark.results.overview import Overview
from trainmark.results.result import Result
from trainmark.results.summary import COMMIT, Summary, summary_id
from trainmark.schema.case import Case

# Other columns, or the case's own words, say these.
_FLAGS_SAID_ELSEWHERE = ("hosts", "threads", "revision")


@dataclass(frozen=True)
class TableColumn:
    heading: str
    cells: Sequence[str | None]
    # A "case" opens to its notes and command. A phone repeats each "place" beneath it.
    kind: Literal["case", "place", "text", "figure"]
    # What figures are sorted by, and which way the first click sorts them: the best first.
    values: Sequence[float | None] | None = None
    descending: bool = False


@dataclass(frozen=True)
class TableRow:
    model: str
    status: str
    is_failed: bool
    colour: str
    notes: Sequence[str]
    command: str | None
    # Versions, variables and the like.
    facts: Sequence[str]
    # More phrases that the filter finds it by.
    terms: Sequence[str]


@dataclass(frozen=True)
class Table:
    columns: list[TableColumn]
    rows: list[TableRow]


def results_table(results: Sequence[Result], overview: Overview, colours: Colours) -> Table:
    """The newest first."""
    results, by_id = results[::-1], {each.id: each for each in overview.summaries}
    briefs = [by_id[summary_id(each)] for each in results]
    # One that failed at start-up is on the machine that its history has.
    placed = {r: line.machine for line in overview.histories for r in line.results if not r.machine}
    machines = [each.machine or placed.get(each) for each in briefs]
    names = machine_names(machines) | colours.machine_names
    figures = columns(results, shown_in(Shown.HTML))
    rates = [c for c in figures if c.metric in (*RATES.values(), THROUGHPUT_INTERVAL)]
    every = [
        TableColumn("Case", _descriptions(results, briefs), "case"),
        *map(_figures, rates),
        TableColumn("Host", [listed(each.hosts) for each in briefs], "place"),
        TableColumn("Machine", [names[each] if each else None for each in machines], "text"),
        TableColumn("Label", [each.label for each in briefs], "place"),
        TableColumn("UTC", [f"{each.moment:%Y-%m-%d %H:%M}" for each in briefs], "place"),
        TableColumn("Commit", [dict(each.facts).get(COMMIT) for each in briefs], "text"),
        *map(_figures, figures[len(rates) :]),
    ]
    shades = [colours.of(m, r.case.framework) for m, r in zip(machines, results, strict=True)]
    rows = list(map(_row, results, briefs, shades))
    return Table([column for column in every if any(column.cells)], rows)


def _figures(column: Column) -> TableColumn:
    metric, values = column.metric, list(map(point, column.values))
    return TableColumn(metric.heading, column.cells, "figure", values, metric.better != "lower")


def _descriptions(results: Sequence[Result], briefs: Sequence[Summary]) -> list[str]:
    """With whatever tells the rows of one model apart."""
    cases = dict.fromkeys(result.case for result in results)
    varying = labels.varying_by_model(cases)
    names = _told_apart({case: _options(case, varying[case.model]) for case in cases})
    flags = _varying_flags(results)
    described = []
    for result, brief in zip(results, briefs, strict=True):
        case, given = result.case, result.records[-1].flags
        words = [labels.with_phase(names[case], result, ", ")]
        words += [f"revision {brief.case.revision}"] * bool(brief.case.revision)
        words += [
            f"{name.replace('_', ' ')} {given[name]}"
            for name in flags[case.model, case.framework]
            if name in given
        ]
        described.append(", ".join(words))
    return described


def _options(case: Case, varying: Sequence[str]) -> str:
    hidden = labels.minor_facets(case) - {*varying, "command"} | {"nodes", "devices"}
    shown = [words for name, words in labels.facets(case).items() if words and name not in hidden]
    counts = {"device": case.batching.total_devices, "host": case.nodes}
    size = [formatting.plural(count, noun) for noun, count in counts.items() if count > 1]
    return ", ".join([case.model, case.framework, *size, *shown])


def _told_apart(names: dict[Case, str]) -> dict[Case, str]:
    """A label may round its value, or leave it out."""
    sharing: dict[str, list[Case]] = defaultdict(list)
    for case, name in names.items():
        sharing[name].append(case)
    for name, cases in sharing.items():
        stated = [case.stated() for case in cases if cases[1:] and not case.command]
        for case, own in zip(cases, stated, strict=False):
            differing = [key for key in own if any(own[key] != each[key] for each in stated)]
            names[case] = ", ".join([name, *(f"{key}={own[key]}" for key in differing)])
    return names


def _varying_flags(results: Sequence[Result]) -> dict[tuple[str, str], list[str]]:
    """Such as `--python` and `--memory-cap`, which are no part of a case."""
    given: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
    for result in results:
        given[result.case.model, result.case.framework].append(result.records[-1].flags)
    return {
        key: [
            name
            for name in dict.fromkeys(name for flags in every for name in flags)
            if name not in _FLAGS_SAID_ELSEWHERE and len({each.get(name) for each in every}) > 1
        ]
        for key, every in given.items()
    }


def _row(result: Result, brief: Summary, colour: str) -> TableRow:
    notes = [result.reason] if result.reason else result.warnings
    return TableRow(
        model=result.case.model,
        status=result.status,
        is_failed=is_failed(result.status),
        colour=colour,
        notes=notes,
        command=reproducing_command(result),
        facts=[f"{name} {value}" for name, value in brief.facts if not name.startswith("--")],
        terms=[*_terms(result.case), *brief.hosts, brief.run_id],
    )


def _terms(case: Case) -> list[str]:
    """What a row has even where its name leaves it out."""
    words = labels.facets(case)
    terms = [words[name] for name in labels.minor_facets(case) if words[name]]
    if words["devices"]:
        count = case.batching.total_devices
        terms += [f"{count} devices", f"{case.replicas} replicas"]
        terms += [f"{case.nodes} hosts", f"{case.nodes} nodes"]
        terms += [f"{count} gpus"] * (case.device == "gpu")
    return sorted(terms)
