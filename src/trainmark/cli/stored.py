"""`show`, `report` and `export`."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.cli.output import json_text, print_json, tell, write_text
from trainmark.errors import InputError, unknown_name
from trainmark.options.declarations import DEFAULT_FOLDER
from trainmark.options.values import list_items, parse_count
from trainmark.reporting.console import stdout_console
from trainmark.reporting.exports import logs, tables, trackers
from trainmark.reporting.results import print_results
from trainmark.results.compare import last_runs
from trainmark.results.result import Result, assemble
from trainmark.results.store import Store

_REPORT_FILE = "trainmark-report.html"
_FORMATS: dict[str, Callable[[Sequence[Result]], str]] = {
    "csv": tables.as_csv,
    "json": lambda results: json_text(results=[result.to_dict() for result in results]) + "\n",
    "markdown": tables.as_markdown,
    "bencher": trackers.as_bencher,
    "github-action-benchmark": trackers.as_github_throughput,
    "dllogger": logs.as_dllogger,
    "mlperf": logs.as_mlperf,
}


def show(given: dict[str, Any], as_json: bool) -> int:
    results = _chosen(given)
    if not results:
        tell(_nothing(given))
    if as_json:
        print_json(results=[result.to_dict() for result in results])
    else:
        print_results(stdout_console(), results)
    return 0


def report(given: dict[str, Any], as_json: bool) -> int:
    from trainmark.reporting.html.page import report_page

    if not (results := _chosen(given)):
        raise InputError(_nothing(given))
    write_text(report_page(results), file := given.get("output", _REPORT_FILE))
    tell(f"Wrote {file}")
    return 0


def export(given: dict[str, Any], as_json: bool) -> int:
    name, metric = given.get("format", "csv").lower(), given.get("metric", "throughput")
    if name not in _FORMATS:
        raise unknown_name("--format", name, _FORMATS)
    if metric not in ("throughput", "costs"):
        raise unknown_name("--metric", metric, ("throughput", "costs"))
    if "metric" in given and name != "github-action-benchmark":
        raise InputError("--metric is for --format github-action-benchmark.")
    if not (results := _chosen(given)):
        raise InputError(_nothing(given))
    write = trackers.as_github_costs if metric == "costs" else _FORMATS[name]
    write_text(write(results), given.get("output"))
    failed = sum(result.status not in ("ok", "unsupported") for result in results)
    if failed and name in ("bencher", "github-action-benchmark"):
        tell(f"warning: this format has no place for a failure, and there are {failed}.")
    return 0


def results_folder(given: dict[str, Any]) -> str:
    if "folder" in given and "results" in given:
        raise InputError("name the folder once: as DIR or with --results.")
    return str(given.get("folder") or given.get("results") or DEFAULT_FOLDER)


def read_results(folder: str, label: str | None = None) -> list[Result]:
    # Records hold no cycles, and looking for some would double the time.
    gc.disable()
    try:
        records = Store(folder).read(lambda message: tell(f"warning: {message}"))
        return [result for result in assemble(records) if label in (None, result.label)]
    finally:
        gc.freeze()
        gc.enable()


def _chosen(given: dict[str, Any]) -> list[Result]:
    last = parse_count("--last", given["last"], 1) if "last" in given else None
    results = read_results(results_folder(given), given.get("label"))
    wanted = {ALIASES.get(n.lower(), n.lower()) for n in list_items(given.get("framework", ()))}
    known = dict.fromkeys([*FRAMEWORKS, *(result.case.framework for result in results)])
    for name in wanted - known.keys():
        raise unknown_name("--framework", name, known)
    results = [result for result in results if not wanted or result.case.framework in wanted]
    return last_runs(results, last) if last else results


def _nothing(given: dict[str, Any]) -> str:
    matching = "matching " if given.keys() & {"label", "framework"} else ""
    return f"No {matching}results in {results_folder(given)}."
