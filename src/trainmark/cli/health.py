"""`trainmark health`."""

from typing import Any

from trainmark.api.health import perform
from trainmark.cli.display import progress_display
from trainmark.cli.output import apart_from_stderr
from trainmark.cli.printing import print_found
from trainmark.options.commands import HealthOptions


def main(own: HealthOptions, given: dict[str, Any]) -> int:
    with progress_display() as display:
        found = perform(own, given, display)
    if found is None:
        return 0
    with apart_from_stderr():
        print_found(found, own)
    return int(bool(found.problems) or not found.saved)
