"""How many steps to ask for: when warm-up has ended, and how timed steps are cut into windows."""

import math
from collections.abc import Sequence

from trainmark.record import Window

_WARMUP_WINDOW_SECONDS = 0.2
_WARMUP_BUDGET_SECONDS = 30.0
# Windows in a row that must fail to beat the best before them by this factor.
_SETTLED_WINDOWS = 2
_FASTER = 0.97

TIMED_SECONDS = 3.0
_WINDOW_SECONDS = 0.5
_FEWEST_STEPS = 5
_FEWEST_WINDOWS = 6
# Bounds a window whose length is judged from one lucky step.
_MOST_GROWTH = 10


def next_warmup_steps(windows: Sequence[Window], requested: int | None) -> int:
    """The size of the next warm-up window, or 0 for none. `windows` starts with the first step."""
    last = windows[-1]
    steps = min(steps_lasting(_WARMUP_WINDOW_SECONDS, last.step_seconds), _MOST_GROWTH * last.steps)
    if requested is not None:
        return min(steps, requested - sum(window.steps for window in windows[1:]))
    spent = sum(window.seconds for window in windows[1:])
    out_of_time = spent > _WARMUP_BUDGET_SECONDS and len(windows) > 1 + _SETTLED_WINDOWS
    return 0 if out_of_time or has_settled(windows) else steps


def has_settled(windows: Sequence[Window]) -> bool:
    earlier, recent = windows[1:-_SETTLED_WINDOWS], windows[-_SETTLED_WINDOWS:]
    if not earlier or any(window.compilations for window in recent):
        return False
    # While the loss scale is still finding its level, steps skip their updates.
    if any(window.skipped_updates == window.steps for window in recent):
        return False
    best = min(window.step_seconds for window in earlier)
    return all(window.step_seconds > _FASTER * best for window in recent)


def automatic_steps(step_seconds: float, seconds: float) -> int:
    return max(_FEWEST_STEPS, steps_lasting(seconds, step_seconds))


def next_window_steps(step_seconds: float, total: int, left: int) -> int:
    """Long enough to hide the waits at its ends, and short enough to show progress and drift."""
    steps = steps_lasting(_WINDOW_SECONDS, step_seconds)
    if total * step_seconds > _FEWEST_WINDOWS * _WARMUP_WINDOW_SECONDS:
        steps = min(steps, math.ceil(total / _FEWEST_WINDOWS))
    return left if left < 1.5 * steps else steps


def steps_lasting(seconds: float, step_seconds: float) -> int:
    return max(1, round(seconds / step_seconds))
