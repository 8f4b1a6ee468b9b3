"""`trainmark report`."""

from typing import Any

from trainmark.api.stored import nothing_chosen, results_folder
from trainmark.cli.output import tell, write_text
from trainmark.cli.stored import chosen_results
from trainmark.errors import InputError
from trainmark.options.commands import ReportOptions
from trainmark.reporting.html.page import report_page


def main(own: ReportOptions, given: dict[str, Any]) -> int:
    if not (results := chosen_results(own, folder := results_folder(own, given))):
        raise InputError(nothing_chosen(own, folder))
    write_text(report_page(results), own.output)
    tell(f"Wrote {own.output}")
    return 0
