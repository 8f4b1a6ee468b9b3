"""What must be known of the user's own code before its two sides' rates are set side by side."""

import math
from collections.abc import Sequence

from trainmark.results.statistics import STEP_RATE, rate_unit
from trainmark.results.work import changed_files, code_changed_in
from trainmark.schema.record import Record

# A short batch at an epoch's end, or a shuffled length, moves the mean of a step this much.
_TOLERANCE = 0.05
_COUNTS = ("samples", "tokens")


def unit_conflict(a: Sequence[Record], b: Sequence[Record]) -> str | None:
    uncounted = [[rate_unit(each.windows) == STEP_RATE for each in side] for side in (a, b)]
    if len({*uncounted[0], *uncounted[1]}) == 1:
        return None
    name = "A" if any(uncounted[0]) else "B"
    return (
        f"the samples of {name} could not be counted, and steps/s are never compared with "
        f"samples/s. Give {name} --samples-per-step N"
    )


def code_notes(a: Record, b: Record) -> list[str]:
    if not (a.code and b.code and a.code.files) or a.flags.get("revision") == b.flags.get(
        "revision"
    ):
        return []
    if files := changed_files(a.code, b.code):
        return [code_changed_in(files)]
    return ["A and B imported the same code: none of their modules differs"]


def work_notes(a: Sequence[Record], b: Sequence[Record]) -> list[str]:
    """For a built-in model, the options say it all."""
    if not (a[-1].code or a[-1].case.command):
        return []
    amounts = {f"{name} per step": (_per_step(a, name), _per_step(b, name)) for name in _COUNTS}
    unlike = {
        name: (first, second)
        for name, (first, second) in amounts.items()
        if first and second and not math.isclose(first, second, rel_tol=_TOLERANCE)
    }
    first, second = (side[-1].workload and side[-1].workload.parameters for side in (a, b))
    if first and second and first != second:
        unlike["parameters"] = first, second
    found = [f"{one:,.0f} and {other:,.0f} {name}" for name, (one, other) in unlike.items()]
    notes = [f"A and B did different work: {'; '.join(found)}"] if found else []
    if rate_unit(a[-1].windows) == STEP_RATE:
        notes.append("the rates are in steps/s, so they compare only if the steps are of one size")
    return notes


def _per_step(records: Sequence[Record], name: str) -> float | None:
    windows = [window for record in records for window in record.windows]
    counts: list[int] = [getattr(window, name) for window in windows]
    return sum(counts) / sum(window.steps for window in windows) if all(counts) else None
