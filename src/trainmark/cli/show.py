"""`trainmark show`."""

from typing import Any

from trainmark.api.stored import nothing_chosen, results_folder
from trainmark.cli.output import print_json, tell
from trainmark.cli.stored import chosen_results
from trainmark.options.commands import ShowOptions
from trainmark.reporting.changes import print_changes
from trainmark.reporting.console import stdout_console
from trainmark.reporting.health import print_verdicts
from trainmark.reporting.results import print_results
from trainmark.results.document import stored_document
from trainmark.results.health_verdict import stored_verdicts
from trainmark.results.overview import Overview
from trainmark.results.summary import summarise


def main(own: ShowOptions, given: dict[str, Any]) -> int:
    if not (results := chosen_results(own, folder := results_folder(own, given))):
        tell(nothing_chosen(own, folder))
    if own.json:
        print_json(**stored_document(results))
    else:
        print_results(stdout_console(), results)
        print_verdicts(stdout_console(), stored_verdicts(results))
        print_changes(stdout_console(), Overview(list(map(summarise, results))))
    return 0
