"""What `ab --dry-run` says."""

from collections.abc import Sequence

from rich.console import Console

from trainmark.reporting import labels
from trainmark.reporting.console import print_grid, print_lines
from trainmark.reporting.text import printable
from trainmark.results.verdicts import Comparison
from trainmark.schema.case import Case


def _name(case: Case, shown: set[str]) -> str:
    if not case.command:
        return f"{case.model} {labels.case_name(case, shown)}"
    words = (text for name, text in labels.facets(case).items() if name in shown - {"command"})
    return ", ".join(filter(None, [labels.subject(case), *words]))


def print_planned_races(console: Console, races: Sequence[Comparison]) -> None:
    cases = [side.case for race in races for side in (race.a, race.b) if side]
    shown = {*labels.varying_facets(cases), "device", "batch_size", "precision", "device_ids"}
    names = [_name(case, shown) for case in cases]
    pairs = list(zip(names[::2], names[1::2], strict=True))
    print_grid(console, ["A", "B"], pairs)
    notes = [
        f"{a} against {b}: {race.reason}"
        for (a, b), race in zip(pairs, races, strict=True)
        if race.reason
    ]
    changes = dict.fromkeys(f"  {change}" for race in races for change in race.differences)
    notes += ["From A to B:", *changes] if changes else []
    print_lines(console, [printable(note) for note in notes])
