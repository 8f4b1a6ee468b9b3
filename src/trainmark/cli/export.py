"""`trainmark export`."""

from collections.abc import Callable, Sequence
from typing import Any

from trainmark.api.stored import nothing_chosen, results_folder
from trainmark.cli.output import json_text, tell, write_text
from trainmark.cli.stored import chosen_results
from trainmark.errors import InputError
from trainmark.options.commands import (
    ExportOptions,
)
from trainmark.reporting.exports import logs, tables, trackers
from trainmark.results.document import stored_document
from trainmark.results.result import Result

_FORMATS: dict[str, Callable[[Sequence[Result]], str]] = {
    "csv": tables.as_csv,
    "json": lambda results: json_text(**stored_document(results)) + "\n",
    "markdown": tables.as_markdown,
    "bencher": trackers.as_bencher,
    "github-action-benchmark": trackers.as_github_throughput,
    "dllogger": logs.as_dllogger,
    "mlperf": logs.as_mlperf,
}


def main(own: ExportOptions, given: dict[str, Any]) -> int:
    if own.metric and own.format != "github-action-benchmark":
        raise InputError("--metric is for --format github-action-benchmark.")
    folder = results_folder(own, given)
    if not (results := chosen_results(own, folder, with_explained=False)):
        raise InputError(nothing_chosen(own, folder))
    write = trackers.as_github_costs if own.metric == "costs" else _FORMATS[own.format]
    write_text(write(results), own.output)
    failed = sum(result.status not in ("ok", "unsupported") for result in results)
    if failed and own.format in ("bencher", "github-action-benchmark"):
        tell(f"warning: this format has no place for a failure, and there are {failed}.")
    return 0
