"""The user's own costliest lines."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trainmark.attribution.stacks import Frame, Stack
from trainmark.backends.breakdown import Phase
from trainmark.schema.breakdown import Line

# Where the standard library and the frameworks' loaders block, by module and function.
_WAITS = re.compile(
    r"(selectors|threading|queue|socket|multiprocessing\..*):.*"
    r"|paddle\.io\..*:__next__|tensorflow\..*:iterator_get_next.*"
)
# A comprehension is a function only to some versions of Python.
_UNNAMED = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def own_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if frame.is_own), None)


def line_shares(
    shares: Mapping[Stack, float],
    waiting: Mapping[Stack, float],
    loading: Sequence[tuple[Stack, float]],
) -> list[Line]:
    """`waiting` is the part of each stack that waits for a loader, which is busy as in `loading`.

    That wait goes to the loader's own lines, as far as its time is spent in them.
    """
    whole = sum(weight for _, weight in loading)
    owned = [(stack, weight / whole) for stack, weight in loading if own_frame(stack)]
    moved = sum(part for _, part in owned)
    waited = sum(shares[stack] * part for stack, part in waiting.items())
    kept = [(stack, share * (1 - moved * waiting.get(stack, 0))) for stack, share in shares.items()]
    return _by_line([*kept, *((stack, part * waited) for stack, part in owned)])


def waiting_for_input(
    phases: Mapping[Stack, Phase], divided: Mapping[Phase, Mapping[Phase, float]]
) -> dict[Stack, float]:
    """The part of each stack's time in which it waits for a batch that is made elsewhere."""
    waiting = {}
    for stack, phase in phases.items():
        if phase == "input":
            waiting[stack] = float(
                bool(_WAITS.fullmatch(f"{stack[-1].module}:{stack[-1].function}"))
            )
        elif parts := divided.get(phase):
            waiting[stack] = parts.get("input", 0) / sum(parts.values())
    return waiting


def _by_line(weighted: Iterable[tuple[Stack, float]]) -> list[Line]:
    shares: dict[tuple[str, int], float] = defaultdict(float)
    functions: dict[tuple[str, int], str] = {}
    for stack, share in weighted:
        if frame := own_frame(stack):
            named = (each for each in reversed(stack) if each.function not in _UNNAMED)
            own = next((each for each in named if each.file == frame.file), frame)
            shares[frame.file, frame.line] += share
            functions[frame.file, frame.line] = own.function
    lines = [
        Line(_absolute(file), line, functions[file, line], share)
        for (file, line), share in shares.items()
    ]
    return sorted(lines, key=lambda line: -line.share)


def _absolute(file: str) -> str:
    """A notebook's cell, such as `<Cell In[3]>`, is in no folder."""
    return file if file.startswith("<") else os.path.abspath(file)  # noqa: PTH100
