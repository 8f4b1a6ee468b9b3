"""Gathers the report's parts, and fills in its template."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import jinja2

from trainmark.reporting import formatting
from trainmark.reporting.changes import history_names
from trainmark.reporting.explanation import accounts_of
from trainmark.reporting.findings import findings
from trainmark.reporting.html.answers import Anchors, answer_groups
from trainmark.reporting.html.bars import figure_charts, ranking_chart
from trainmark.reporting.html.charts import Plot
from trainmark.reporting.html.colours import Colours
from trainmark.reporting.html.curves import curve_charts
from trainmark.reporting.html.failures import failure_items
from trainmark.reporting.html.health import health_articles
from trainmark.reporting.html.history import history_charts
from trainmark.reporting.html.hosts import host_charts
from trainmark.reporting.html.machines import machine_cards
from trainmark.reporting.html.scores import score_tables
from trainmark.reporting.html.sections import sections
from trainmark.reporting.html.table import results_table
from trainmark.reporting.html.workload import Workload
from trainmark.reporting.names import hosts_name, workload_titles
from trainmark.results.overview import Overview
from trainmark.results.result import Result
from trainmark.results.standings import Entry, latest_explained, standings
from trainmark.results.summary import Summary, summarise, summary_id
from trainmark.version import VERSION

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Paging:
    """Where the table holds only some of the results."""

    # The results in the table, by their `summary_id`, and how many newer ones are not.
    ids: frozenset[str]
    skipped: int
    total: int
    # Addresses of the neighbouring pages.
    newer: str | None
    older: str | None


def report_page(
    results: Sequence[Result],
    with_library: bool = True,
    *,
    overview: Overview | None = None,
    paging: Paging | None = None,
) -> str:
    """With an `overview` of more, `results` need only be its `needed_runs` and the table's."""
    overview = overview or Overview(list(map(summarise, results)))
    whole = {summary_id(each): each for each in results}
    rows = [result for key, result in whole.items() if key in paging.ids] if paging else results
    # The table's page may hold a part of a run, or an old one. Neither may alter the rest.
    runs = overview.needed_runs() if paging else {each.run_id for each in overview.summaries}
    read = [each for each in results if each.run_id in runs]

    names, colours = history_names(overview), Colours(overview.histories)
    found, entries = findings(overview, whole), standings(overview, whole)
    failures, health = failure_items(overview, names), health_articles(read)
    scores, unscored = score_tables(read, overview)
    explained = latest_explained(read)
    accounts = accounts_of(explained)
    machines = machine_cards(overview, (each for ranked in entries for each in ranked), colours)

    workloads = _workloads(entries, colours)
    noted = [each.history for each in failures] + [each.history for each in found if each.history]
    anchors = Anchors(
        history_charts(overview, names, colours, noted),
        host_charts(overview, names, colours),
        [ranking_chart(each, overview, f"ranking-{n}") for n, each in enumerate(workloads, 1)],
    )
    charts = [*anchors.histories.values(), *anchors.hosts.values(), *anchors.rankings]
    charts += [c for each in workloads for c in (*figure_charts(each), *curve_charts(each))]
    unread = {
        "health": _unread(overview, runs, lambda each: each.has_verdict),
        "scores": _unread(overview, runs, lambda each: each.is_scored),
        "explanations": _unread(overview, runs, lambda each: each.is_explained),
    }
    parts: dict[str, object] = {"failures": failures, "health": health, "explanations": accounts}
    parts |= {"scores": scores or unscored, "machines": machines, "results": rows}
    has_plots = any(isinstance(each.drawing, Plot) for each in charts)
    return _template().render(
        version=VERSION,
        extent=_extent(overview.summaries, len(machines)),
        groups=answer_groups(found, anchors, failures, health, scores, accounts),
        sections=sections(charts, [name for name in parts if parts[name] or unread.get(name)]),
        key=colours.key([each for workload in workloads for each in workload.entries]),
        histories=anchors.histories,
        failures=failures,
        health=health,
        scores=scores,
        unscored=unscored,
        explanations=[(a, _place(r, colours)) for a, r in zip(accounts, explained, strict=True)],
        unread=unread,
        machines=machines,
        table=results_table(rows, overview, colours),
        paging=paging,
        library=_library() if with_library and has_plots else "",
    )


def _workloads(entries: Sequence[Sequence[Entry]], colours: Colours) -> list[Workload]:
    """Without the phases of `health`, which has a section of its own."""
    return [
        Workload(title, ranked, colours)
        for title, every in zip(workload_titles(entries), entries, strict=True)
        if (ranked := [each for each in every if not each.summary.case.phase])
    ]


def _place(result: Result, colours: Colours) -> str:
    found = summarise(result)
    words = [hosts_name(found.hosts), colours.machine_names.get(found.machine), found.label]
    return " · ".join(filter(None, [*words, found.date]))


def _extent(summaries: Sequence[Summary], machines: int) -> str:
    if not summaries:
        return "No results"
    first, last = (pick(summaries, key=lambda each: each.time) for pick in (min, max))
    runs = formatting.plural(len({each.run_id for each in summaries}), "run")
    where = f" on {machines:,} machines" * (machines > 1)
    dates = " to ".join(dict.fromkeys([first.date, last.date]))
    return f"{formatting.plural(len(summaries), 'result')} from {runs}{where}, {dates}"


def _unread(overview: Overview, runs: set[str], is_of_kind: Callable[[Summary], bool]) -> int:
    """How many latest runs of that kind a server has left unread, to answer quickly."""
    in_time = sorted(filter(is_of_kind, overview.summaries), key=lambda each: each.time)
    latest = {(each.case, each.machine, each.hosts): each.run_id for each in in_time}
    return len(set(latest.values()) - runs)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER / "templates", _FOLDER / "scripts"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plural"] = formatting.plural
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": vars}
    return environment.get_template("page.html")


@functools.cache
def _library() -> str:
    """Only Plotly's script is wanted, and importing its package is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
