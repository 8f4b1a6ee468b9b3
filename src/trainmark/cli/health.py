"""`trainmark health`."""

import os
from typing import Any

from trainmark.cli.display import progress_display
from trainmark.cli.output import print_json
from trainmark.cli.stored import read_results
from trainmark.experiments.health import HealthLimits, check_health
from trainmark.launch.launchers import find_launch
from trainmark.options.declarations import parse_options
from trainmark.options.values import parse_percent, parse_seconds
from trainmark.reporting.console import stdout_console
from trainmark.reporting.health import print_health


def health(given: dict[str, Any], as_json: bool) -> int:
    limits = HealthLimits(
        parse_percent("--threshold", given.pop("threshold", 10)),
        parse_seconds("--duration", given.pop("duration")) if "duration" in given else None,
        read_results(given.pop("baseline")) if "baseline" in given else None,
    )
    options = parse_options({"repeats": 2, **given})
    with progress_display() as display:
        found = check_health(options, find_launch(os.environ), limits, display)
    if found is None:
        return 0
    if as_json:
        print_json(**found.to_dict())
    else:
        print_health(stdout_console(), found, limits.baseline is not None)
    return int(bool(found.problems))
