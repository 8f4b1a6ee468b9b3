"""`trainmark compare`."""

from typing import Any

from trainmark.api.compare import perform
from trainmark.cli.stored import warn
from trainmark.cli.verdicts import exit_status, print_verdicts
from trainmark.options.commands import CompareOptions


def main(own: CompareOptions, given: dict[str, Any]) -> int:
    comparisons = perform(own, warn)
    print_verdicts(comparisons, own)
    return exit_status(comparisons)
