"""`trainmark tune`."""

from typing import Any

from trainmark.api.tune import perform
from trainmark.cli.display import progress_display
from trainmark.cli.printing import print_found
from trainmark.options.commands import TuneOptions


def main(own: TuneOptions, given: dict[str, Any]) -> int:
    with progress_display() as display:
        ending = perform(own, given, display)
    print_found(ending.found, own)
    return int({each.status for each in ending.unless_interrupted()} - {"unsupported"} != {"ok"})
