"""`trainmark explain`."""

from typing import Any

from trainmark.cli.ab import side_options
from trainmark.cli.display import progress_display
from trainmark.cli.exit_status import INTERRUPTED
from trainmark.cli.output import print_json, tell
from trainmark.errors import InputError
from trainmark.experiments.explain import explain_difference, explain_suite
from trainmark.experiments.race_pair import RaceLimits
from trainmark.options.commands import ExplainOptions
from trainmark.planning.suites.catalog import find_suite
from trainmark.reporting.accounts import print_account
from trainmark.reporting.console import stdout_console
from trainmark.reporting.explanation import accounts_of
from trainmark.results.explanation import explanation_row


def main(own: ExplainOptions, given: dict[str, Any]) -> int:
    has_sides = own.a is not None or own.b is not None
    sides = side_options(own, "explain") if has_sides else [{}]
    if not all({"models", "command"} & {*given, *side} for side in sides):
        raise InputError("name what to explain: a model, FILE.py:FUNCTION, or -- python train.py.")
    suites = [find_suite(given, side) for side in sides]
    if launch := suites[0].launch:
        raise InputError(f"explain cannot run under {launch.launcher}. Name hosts with --hosts.")
    limits = RaceLimits(own.threshold, own.budget)
    with progress_display() as display:
        if has_sides:
            found = explain_difference(suites[0], suites[1], limits, display)
        else:
            found = explain_suite(suites[0], limits, display)
    if own.json:
        print_json(results=[explanation_row(result) for result in found.results])
    else:
        for account in accounts_of(found.results):
            print()
            print_account(stdout_console(), account)
    if found.interrupted:
        tell("trainmark: interrupted")
        return INTERRUPTED
    statuses = {result.status for result in found.results} - {"unsupported"}
    return int(statuses != {"ok"} or not found.all_saved)
