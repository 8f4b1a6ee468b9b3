"""`trainmark doctor`."""

import dataclasses
from typing import Any

from trainmark.cli.exit_status import FAILED
from trainmark.cli.output import print_json
from trainmark.experiments.doctor import diagnose
from trainmark.options.commands import Printing
from trainmark.options.parsing import parse_options
from trainmark.reporting.console import stdout_console
from trainmark.reporting.diagnosis import print_diagnosis


def main(own: Printing, given: dict[str, Any]) -> int:
    options = parse_options(given)
    diagnosis = diagnose(options)
    if own.json:
        print_json(**dataclasses.asdict(diagnosis))
    else:
        print_diagnosis(stdout_console(), diagnosis)
    working = {state.name for state in diagnosis.frameworks if state.version}
    named = {*options.framework, *options.python} & {state.name for state in diagnosis.frameworks}
    return 0 if working and named <= working else FAILED
