"""Gathers the report's parts, and fills in its template."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import jinja2

from trainmark.reporting import formatting, labels
from trainmark.reporting.explanation import accounts_of
from trainmark.reporting.findings import findings
from trainmark.reporting.html.charts import COLOURS, Charts, colour
from trainmark.reporting.html.health import health_section
from trainmark.reporting.html.scores import score_tables
from trainmark.reporting.html.table import results_table
from trainmark.reporting.names import workload_titles
from trainmark.results.overview import Overview
from trainmark.results.result import Result
from trainmark.results.standings import latest_explained, standings
from trainmark.results.summary import summarise, summary_id
from trainmark.version import VERSION

_FOLDER = Path(__file__).parent
# In order, with their notes. A section that only a metric names comes after these.
_SECTIONS = {
    "Rates": "The latest result of each case.",
    "Batch size": "",
    "Scaling": "",
    "Precision and compilers": "Each case against itself in fp32, uncompiled where it can be.",
    "Time to first step": "From starting the process, with imports and compilation.",
    "Step times": "Of each timed window. A slope is drift.",
    "Loss curves": "At the end of each window. With equal work, the points lie on one curve.",
    "Training quality": "On the test data. The time to a target leaves out evaluation.",
    "Input wait": "How long steps waited for their batches.",
    "Power and memory": "",
    "Cost": "At the price that each run was given.",
    "History": "",
}
_MOST_WORKLOADS, _MOST_FAILURES, _MOST_MACHINES = 30, 200, 200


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
    past = [[whole[s.id] for s in h.measured if s.id in whole] for h in overview.current]
    entries = standings(overview, whole)
    workloads = [[each.result for each in ranked] for ranked in entries]
    titles = workload_titles(entries)
    charts = [
        chart
        for title, ranked in list(zip(titles, workloads, strict=True))[-_MOST_WORKLOADS:]
        for chart in Charts(title, ranked, past).all()
    ]
    failed = [whole[each.result.id] for each in overview.failures if each.result.id in whole]
    names = labels.full_names([result.case for result in failed])
    section_names = dict.fromkeys([*_SECTIONS, *(chart.section for chart in charts)])
    sections = {name: [c for c in charts if c.section == name] for name in section_names}
    present = {result.case.framework: colour(result) for result in results}
    dates = sorted(str(result.created)[:10] for result in results)
    scores, unscored = score_tables(results)
    return _template().render(
        version=VERSION,
        summary=f"{formatting.plural(len(results), 'result')} from "
        f"{formatting.plural(len({result.run_id for result in results}), 'run')}",
        dates=" to ".join(dict.fromkeys(dates[:1] + dates[-1:])),
        frameworks=dict(sorted(present.items(), key=lambda item: item[0] not in COLOURS)),
        findings=[(each.subject, each.text) for each in findings(overview, whole)],
        uncharted=len(workloads[:-_MOST_WORKLOADS]),
        broken=sum(result.status != "unsupported" for result in failed),
        sections={name: each for name, each in sections.items() if each},
        notes=_SECTIONS,
        scores=scores,
        health=health_section(results),
        unscored=unscored,
        explanations=accounts_of(latest_explained(results)[:_MOST_WORKLOADS]),
        machines=_machines(results)[-_MOST_MACHINES:],
        failures=list(zip(names, failed, strict=True))[:_MOST_FAILURES],
        table=results_table([r for r in results if not paging or summary_id(r) in paging.ids]),
        library=_library() if with_library and charts else "",
    )


def _machines(results: Sequence[Result]) -> list[dict[str, str]]:
    machines: dict[tuple[str, ...], dict[str, str]] = {}
    for result in results:
        for host in filter(None, (result.environment, *result.other_environments)):
            cpu = f"{host.cpu}, {formatting.plural(host.cpus, 'core')}"
            gpus = ", ".join(
                f"{host.gpus.count(name)} x {name}" for name in dict.fromkeys(host.gpus)
            )
            key = (host.host, cpu, formatting.size(host.memory_bytes), host.system)
            machines.setdefault(key, {}).update(host.versions | ({"": gpus} if gpus else {}))
    return [
        dict(zip(("Host", "CPU", "Memory", "System"), key, strict=True))
        | {"GPUs": versions.pop("", "none seen")}
        | {"Latest software": ", ".join(f"{name} {each}" for name, each in versions.items())}
        for key, versions in machines.items()
    ]


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(_FOLDER)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": vars}
    return environment.get_template("page.html")


@functools.cache
def _library() -> str:
    """Only Plotly's script is wanted, and importing its package is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
