"""`tune`."""

import os
from collections.abc import Sequence
from typing import Any

from trainmark.cli.display import progress_display
from trainmark.cli.output import print_json
from trainmark.errors import InputError
from trainmark.experiments.race import RaceLimits
from trainmark.experiments.tune import AXES, Tuning, tune_model
from trainmark.launch.launchers import find_launch
from trainmark.options.declarations import Options, parse_options
from trainmark.options.values import parse_percent, parse_seconds
from trainmark.reporting.command import command_for
from trainmark.reporting.console import stdout_console
from trainmark.reporting.tuning import print_tuning


def tune(given: dict[str, Any], as_json: bool) -> int:
    limits = RaceLimits(
        parse_percent("--threshold", given.pop("threshold", 5)),
        parse_seconds("--budget", given.pop("budget", 300)),
    )
    options = parse_options({"models": given.pop("model"), **given})
    if options.models[1:] or options.devices[1:]:
        raise InputError("tune takes one model, and one number of --devices.")
    if launch := find_launch(os.environ):
        raise InputError(f"tune cannot run under {launch.launcher}: it tunes one host.")
    chosen = {axis: getattr(options, axis) for axis in AXES if axis in given}
    tunings: list[Tuning] = []
    try:
        with progress_display() as display:
            tunings.extend(tune_model(options, chosen, limits, display))
    except KeyboardInterrupt:
        _print(tunings, options, limits, as_json)
        raise
    _print(tunings, options, limits, as_json)
    return int({tuning.status for tuning in tunings} - {"unsupported"} != {"ok"})


def _print(tunings: Sequence[Tuning], options: Options, limits: RaceLimits, as_json: bool) -> None:
    commands = [
        command_for(each.case, python=options.python.get(each.case.framework))
        if each.status == "ok"
        else None
        for each in tunings
    ]
    pairs = list(zip(tunings, commands, strict=True))
    if as_json:
        print_json(results=[{**tuning.to_dict(), "command": command} for tuning, command in pairs])
        return
    for tuning, command in pairs:
        print()
        print_tuning(stdout_console(), tuning, command, limits.threshold)
