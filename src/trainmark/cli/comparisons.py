"""`ab` and `compare`."""

import shlex
from collections.abc import Sequence
from typing import Any

from trainmark.cli.app import read_flags
from trainmark.cli.display import progress_display
from trainmark.cli.output import print_json, write_text
from trainmark.cli.stored import read_results
from trainmark.errors import InputError
from trainmark.experiments.race import RaceLimits, race_suites
from trainmark.options.declarations import overridden
from trainmark.options.values import parse_count, parse_percent, parse_seconds
from trainmark.planning.suite import Suite
from trainmark.planning.suites.catalog import find_suite
from trainmark.reporting.comparisons import comparisons_as_markdown, print_comparisons, print_race
from trainmark.reporting.console import stdout_console
from trainmark.results.compare import compare as compare_results
from trainmark.results.compare import last_runs
from trainmark.results.verdicts import Comparison

INCONCLUSIVE = 3
_OF_THE_RACE = ("a", "b", "threshold", "budget", "markdown")
_SHARED = (*_OF_THE_RACE, "json", "results", "timeout")


def ab(given: dict[str, Any], as_json: bool) -> int:
    threshold, as_markdown = _threshold(given), _wants_markdown(given, as_json)
    limits = RaceLimits(threshold, parse_seconds("--budget", given.get("budget", 110)))
    comparisons: list[Comparison] = []
    suites = _side(given, "a"), _side(given, "b")
    try:
        with progress_display() as display:
            comparisons.extend(race_suites(*suites, limits, display))
    except KeyboardInterrupt:
        _print_races(comparisons, threshold, as_json, as_markdown)
        raise
    _print_races(comparisons, threshold, as_json, as_markdown)
    return _exit_status(comparisons)


def compare(given: dict[str, Any], as_json: bool) -> int:
    threshold, as_markdown = _threshold(given), _wants_markdown(given, as_json)
    runs = parse_count("--last", given.get("last", 1), 1)
    sides = []
    for side in ("base", "new"):
        label = given.get(f"{side}_label", given.get("label"))
        if not (results := read_results(given[side], label)):
            raise InputError(f"{given[side]} has no results{f' labelled {label!r}' * bool(label)}.")
        sides.append(last_runs(results, runs))
    comparisons, added = compare_results(sides[0], sides[1], threshold, "any_hardware" in given)
    if as_json:
        _print_json(comparisons, threshold)
    elif as_markdown:
        write_text(comparisons_as_markdown(comparisons, added, threshold), None)
    else:
        print_comparisons(stdout_console(), comparisons, added, threshold)
    return _exit_status(comparisons)


def _side(given: dict[str, Any], name: str) -> Suite:
    try:
        found = read_flags(["ab", *shlex.split(given.get(name, ""))])
    except ValueError as error:
        raise InputError(f"--{name}: {str(error).rstrip('.')}.") from None
    own = {key: value for key, value in found.items() if value}
    for key in own.keys() & _SHARED:
        raise InputError(f"--{key} holds for both sides, so it cannot go in --{name}.")
    common = {key: value for key, value in given.items() if key not in _OF_THE_RACE}
    pythons = {
        each.partition("=")[0]: each for side in (common, own) for each in side.pop("python", ())
    }
    suite = find_suite(overridden(common, own) | {"python": list(pythons.values()) or None})
    if suite.launch:
        raise InputError(f"ab cannot run under {suite.launch.launcher}. Name hosts with --hosts.")
    return suite


def _print_races(
    comparisons: Sequence[Comparison], threshold: float, as_json: bool, as_markdown: bool
) -> None:
    if as_json:
        _print_json(comparisons, threshold)
    elif as_markdown:
        write_text(comparisons_as_markdown(comparisons, (), threshold), None)
    else:
        for found in comparisons:
            print()
            print_race(stdout_console(), found, threshold)


def _print_json(comparisons: Sequence[Comparison], threshold: float) -> None:
    print_json(threshold=threshold, results=[each.to_dict() for each in comparisons])


def _threshold(given: dict[str, Any]) -> float:
    return parse_percent("--threshold", given.get("threshold", 5))


def _wants_markdown(given: dict[str, Any], as_json: bool) -> bool:
    if as_json and "markdown" in given:
        raise InputError("give --json or --markdown, not both.")
    return "markdown" in given


def _exit_status(comparisons: Sequence[Comparison]) -> int:
    verdicts = {each.verdict for each in comparisons}
    if not verdicts or verdicts & {"slower", "missing"}:
        return 1
    return INCONCLUSIVE if "inconclusive" in verdicts else 0
