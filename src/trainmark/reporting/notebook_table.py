"""A list of results as one table, for a notebook: as HTML, and as text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console

from trainmark.reporting import labels
from trainmark.reporting.columns import columns
from trainmark.reporting.console import print_grid, print_lines
from trainmark.reporting.formatting import MISSING
from trainmark.reporting.scores import score_lines
from trainmark.reporting.text import printable
from trainmark.results.figure import Shown
from trainmark.results.identity import host_of
from trainmark.results.metrics import ESTIMATED_MEMORY, shown_in
from trainmark.results.result import Result
from trainmark.results.score import latest_scoring
from trainmark.results.secrets import stored_case

_MOST_ROWS = 50
_LONGEST_TEXT, _WIDEST_NAME = 300, 30
_PADDING = "padding: 0.3em 0.5em"


@dataclass(frozen=True)
class _Table:
    # Each by its heading, with a cell for each row.
    names: dict[str, list[str]]
    figures: dict[str, list[str]]
    notes: list[str]


def html_table(results: Sequence[Result]) -> str:
    """It sets no colours, so that it takes those of the notebook's theme."""
    table = _table(results)
    # Figures never wrap, so they would squeeze a name to one word a line.
    widths = [min(_WIDEST_NAME, max(map(len, cells))) for cells in table.names.values()]
    styles = [f"text-align: left; min-width: {width}ch" for width in widths]
    styles += ["text-align: right; white-space: nowrap"] * len(table.figures)

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(styles, map(html.escape, cells), strict=True)
        inside = "".join(f'<{tag} style="{_PADDING}; {own}">{cell}</{tag}>' for own, cell in pairs)
        return f"<tr>{inside}</tr>"

    every = table.names | table.figures
    body = "".join(row("td", cells) for cells in zip(*every.values(), strict=True))
    head = row("th", list(every))
    parts = f"<thead>{head}</thead><tbody>{body}</tbody>"
    grid = f'<table class="dataframe" style="color: inherit">{parts}</table>'
    return grid * bool(results) + "".join(f"<div>{html.escape(n)}</div>" for n in table.notes)


def print_text_table(console: Console, results: Sequence[Result]) -> None:
    table = _table(results, only_headlines=True)
    if results:
        names = [
            ", ".join(filter(None, cells)) for cells in zip(*table.names.values(), strict=True)
        ]
        rows = list(zip(names, *table.figures.values(), strict=True))
        print_grid(console, ["Case", *table.figures], rows)
    print_lines(console, table.notes)


def _table(results: Sequence[Result], only_headlines: bool = False) -> _Table:
    if not results:
        return _Table({}, {}, ["No results."])
    shown = results[-_MOST_ROWS:]
    # A name or a rank may depend on a case of the same run that is not shown.
    runs = {result.run_id for result in shown}
    context = [result for result in results if result.run_id in runs]
    full_names = labels.full_names([stored_case(each.case) for each in context])[-len(shown) :]
    cases = list(map(_text, map(labels.with_phase, full_names, shown)))
    facts = {
        "Host": [host_of(each) if each.records else "" for each in shown],
        "Label": [each.label or "" for each in shown],
        "UTC": [(each.created or "")[:19].replace("T", " ") * (len(runs) > 1) for each in shown],
    }
    names = {"Case": cases}
    names |= {name: list(map(_text, cells)) for name, cells in facts.items() if len({*cells}) > 1}
    figures = _figures(context, only_headlines)
    notes = [*_notes(cases, shown), *map(_text, score_lines(latest_scoring(results)))]
    if len(results) > len(shown):
        notes.append(f"The last {len(shown)} of {len(results):,} results. to_pandas() has all.")
    return _Table(names, {name: cells[-len(shown) :] for name, cells in figures.items()}, notes)


def _figures(results: Sequence[Result], only_headlines: bool) -> dict[str, list[str]]:
    """The terminal's, with those of its first table first."""
    metrics = shown_in(Shown.TERMINAL)
    first = [each for each in metrics if any(each.headline(result.case) for result in results)]
    metrics = first if only_headlines else [*first, *(m for m in metrics if m not in first)]
    figures = {}
    if all(result.status == "planned" for result in results):
        metrics, figures = [ESTIMATED_MEMORY], {"Status": ["planned"] * len(results)}
    for column in columns(results, metrics):
        figures[column.metric.heading] = [cell or MISSING for cell in column.cells]
    return figures


def _notes(names: Sequence[str], results: Sequence[Result]) -> list[str]:
    notes = []
    for name, result in zip(names, results, strict=True):
        if said := [result.reason] if result.reason else result.warnings:
            when = f", {result.created[:19].replace('T', ' ')}" if result.created else ""
            notes.append(f"{name}{when * (names.count(name) > 1)}: {_text('; '.join(said))}")
    return notes


def _text(text: str) -> str:
    """Filtered before it is cut, since half a secret may not look like one."""
    line = " ".join(printable(text).split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."
