"""`trainmark ab`."""

import shlex
from collections.abc import Sequence
from typing import Any

from trainmark.cli.app import read_flags
from trainmark.cli.display import progress_display
from trainmark.cli.exit_status import FAILED
from trainmark.cli.output import tell, write_text
from trainmark.cli.verdicts import exit_status, print_verdicts_json
from trainmark.errors import InputError
from trainmark.experiments.race import plan_races, race_suites
from trainmark.experiments.race_pair import RaceLimits
from trainmark.options.commands import (
    AbOptions,
    ExplainOptions,
    options_of,
    shared_options,
)
from trainmark.planning.suites.catalog import find_suite
from trainmark.reporting.comparisons import comparisons_as_markdown, print_race
from trainmark.reporting.console import stdout_console
from trainmark.reporting.races import print_planned_races
from trainmark.results.push import PushError
from trainmark.results.verdicts import Comparison

_OF_BOTH_SIDES = ("results", "timeout", "post", "dry_run")


def main(own: AbOptions, given: dict[str, Any]) -> int:
    a, b = (find_suite(given, side) for side in side_options(own))
    if a.launch:
        raise InputError(f"ab cannot run under {a.launch.launcher}. Name hosts with --hosts.")
    comparisons: list[Comparison] = []
    try:
        with progress_display() as display:
            if a.options.dry_run:
                comparisons += plan_races(a, b, display)
            else:
                comparisons.extend(
                    race_suites(a, b, RaceLimits(own.threshold, own.budget), display)
                )
    except KeyboardInterrupt:
        _print(comparisons, own)
        raise
    except PushError as error:
        tell(f"warning: {error}. The results are stored; `trainmark push` can send them.")
        _print(comparisons, own)
        return FAILED
    _print(comparisons, own)
    return exit_status(comparisons)


def side_options(own: AbOptions | ExplainOptions, command: str = "ab") -> list[dict[str, Any]]:
    sides, of_a_side = [], shared_options(command).keys() - _OF_BOTH_SIDES
    for flag, text in (("--a", own.a), ("--b", own.b)):
        try:
            sides.append(read_flags([command, *shlex.split(text or "")]))
        except ValueError as error:
            raise InputError(f"{flag}: {str(error).rstrip('.')}.") from None
        for name in sides[-1].keys() - of_a_side:
            option = options_of(command)[name]
            raise InputError(f"{option.flag} holds for both sides, so it cannot go in {flag}.")
    return sides


def _print(comparisons: Sequence[Comparison], own: AbOptions) -> None:
    if own.json:
        print_verdicts_json(comparisons, own.threshold)
    elif own.markdown:
        write_text(comparisons_as_markdown(comparisons, (), own.threshold), None)
    elif any(each.verdict == "planned" for each in comparisons):
        print_planned_races(stdout_console(), comparisons)
    else:
        for found in comparisons:
            print()
            print_race(stdout_console(), found, own.threshold)
