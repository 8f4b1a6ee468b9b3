"""`trainmark health`."""

import os
from typing import Any

from trainmark.cli.display import progress_display
from trainmark.cli.output import apart_from_stderr, print_json
from trainmark.cli.stored import warn
from trainmark.experiments.health import HealthLimits, check_health
from trainmark.launch.launchers import find_launch
from trainmark.options.commands import HealthOptions
from trainmark.options.parsing import parse_options
from trainmark.reporting.console import stdout_console
from trainmark.reporting.health import print_health
from trainmark.results.selection import Selection, select
from trainmark.results.store import Store


def main(own: HealthOptions, given: dict[str, Any]) -> int:
    baseline = None if own.baseline is None else select(Store(own.baseline), Selection(), warn)
    limits, options = HealthLimits(own.threshold, own.duration, baseline), parse_options(given)
    with progress_display() as display:
        found = check_health(options, find_launch(os.environ), limits, display)
    if found is None:
        return 0
    with apart_from_stderr():
        if own.json:
            print_json(**found.to_dict())
        else:
            print_health(stdout_console(), found)
    return int(bool(found.problems) or not found.saved)
