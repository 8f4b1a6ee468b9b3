"""`trainmark ab`."""

from typing import Any

from trainmark.api.ab import perform
from trainmark.cli.display import progress_display
from trainmark.cli.exit_status import FAILED
from trainmark.cli.verdicts import exit_status, print_verdicts
from trainmark.options.commands import AbOptions


def main(own: AbOptions, given: dict[str, Any]) -> int:
    with progress_display() as display:
        ending = perform(own, given, display)
    print_verdicts(ending.found, own)
    races = ending.unless_interrupted()
    return exit_status(races) if ending.delivered else FAILED
