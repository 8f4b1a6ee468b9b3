"""`trainmark explain`."""

from typing import Any

from trainmark.api.explain import perform
from trainmark.cli.display import progress_display
from trainmark.cli.printing import print_found
from trainmark.options.commands import ExplainOptions


def main(own: ExplainOptions, given: dict[str, Any]) -> int:
    with progress_display() as display:
        ending = perform(own, given, display)
    print_found(ending.found, own)
    statuses = {each.status for each in ending.unless_interrupted()} - {"unsupported"}
    return int(statuses != {"ok"} or not ending.delivered)
