"""Takes a script's evaluations and checkpoints out of a window."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainmark.backends.hooks import Aside, Interlude


def within(interludes: Iterable[Interlude], start: float, end: float) -> list[Interlude]:
    """In order and without overlap. A checkpoint that an evaluation writes is a checkpoint."""
    clipped = [
        replace(each, start=max(each.start, start), end=min(each.end, end))
        for each in interludes
        if each.start < end and each.end > start
    ]
    changes = sorted(
        (time, each.kind, change)
        for each in clipped
        for time, change in ((each.start, 1), (each.end, -1))
    )
    found, since = [], start
    depth: dict[Aside, int] = {"checkpoint": 0, "evaluation": 0}
    for time, kind, change in changes:
        current = next((each for each, count in depth.items() if count > 0), None)
        if current and time > since:
            found.append(Interlude(current, since, time))
        depth[kind] += change
        since = time
    return found


def seconds_of(interludes: Sequence[Interlude], kind: Aside) -> float:
    return sum(each.end - each.start for each in interludes if each.kind == kind)
