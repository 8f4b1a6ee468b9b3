"""`trainmark compare`."""

from typing import Any

from trainmark.cli.output import write_text
from trainmark.cli.stored import warn
from trainmark.cli.verdicts import exit_status, print_verdicts_json
from trainmark.errors import InputError
from trainmark.options.commands import CompareOptions
from trainmark.reporting.comparisons import comparisons_as_markdown, print_comparisons
from trainmark.reporting.console import stdout_console
from trainmark.results.compare import compare
from trainmark.results.plain import plain
from trainmark.results.result import Result
from trainmark.results.score import compare_scores, latest_scoring
from trainmark.results.selection import Selection, select
from trainmark.results.store import Store


def main(own: CompareOptions, given: dict[str, Any]) -> int:
    folder = Store(own.new)
    base = _side(Store(own.base), own.label if own.base_label is None else own.base_label, own.last)
    new = _side(folder, own.label if own.new_label is None else own.new_label, own.last)
    comparisons, added = compare(base, new, own.threshold, own.any_hardware, folder.unreadable)
    scores = compare_scores(latest_scoring(base), latest_scoring(new))
    if own.json:
        print_verdicts_json(comparisons, own.threshold, score=plain(scores))
    elif own.markdown:
        write_text(comparisons_as_markdown(comparisons, added, own.threshold, scores), None)
    else:
        print_comparisons(stdout_console(), comparisons, added, own.threshold, scores)
    return exit_status(comparisons)


def _side(store: Store, label: str | None, runs: int) -> list[Result]:
    selection = Selection(label=label, last=runs, with_explained=False)
    if not (results := select(store, selection, warn)):
        raise InputError(f"{store.folder} has no results{f' labelled {label!r}' * bool(label)}.")
    return results
