"""How much of each timed window was lost to a stall, from the samplers' evidence and its pace."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from trainmark.schema.record import Window
from trainmark.sensors.host_watch import PERIOD_SECONDS
from trainmark.sensors.pauses import Pause

_WARMUP_WINDOWS = 3
# Where no sampler saw a pause, a window must be this much slower than every other.
_SLOWER, _SHORTEST_SECONDS = 3, 1.0
# Steps that use less of a core than this show nothing by their CPU time, so a stall must be longer.
_BUSY_CORES, _SHORTEST_IDLE_SECONDS = 0.2, 5.0
# Of the CPU time that the extra seconds would have used, had they been work.
_IDLE_SHARE = 0.25


def with_stalls(
    warmup: Sequence[Window], windows: Sequence[Window], pauses: Mapping[int, Pause]
) -> tuple[Window, ...]:
    """`pauses` is by the window's index."""
    seen = {index for index, pause in pauses.items() if pause != Pause()}
    calm = [w for index, w in enumerate(windows) if index not in seen and not w.compilations]
    warm = [window for window in warmup[1:][-_WARMUP_WINDOWS:] if not window.compilations]
    # Only the slowest can stand apart from all the others.
    slowest = max(calm, key=lambda window: _working(window) / window.steps, default=None)
    found = []
    for index, window in enumerate(windows):
        lost = 0.0
        if index in seen:
            lost = _lost_to_pause(window, pauses[index], calm or warm or warmup[:1])
        elif window is slowest:
            others = [each for each in (*calm, *warm) if each is not window]
            lost = _lost_unseen(window, others or warmup[:1])
        found.append(replace(window, stalled_seconds=lost) if lost else window)
    return tuple(found)


def _lost_to_pause(window: Window, pause: Pause, others: Sequence[Window]) -> float:
    """The pace of the others settles what the sampler's period leaves open."""
    excess = window.seconds - statistics.median(_scaled(others, window, lambda w: w.seconds))
    paused = pause.certain
    if excess - pause.certain > pause.possible / 2:
        paused += pause.possible
    if not paused:
        return 0.0
    return max(0.0, pause.certain - PERIOD_SECONDS, min(excess, paused + PERIOD_SECONDS))


def _lost_unseen(window: Window, others: Sequence[Window]) -> float:
    """As when a worker is frozen, or stuck on a disk. Larger batches would have used the CPU."""
    expected = _scaled(others, window, _working)
    by_steps = (_working(each) / each.steps * window.steps for each in others)
    excess = _working(window) - statistics.median(expected)
    if excess < _SHORTEST_SECONDS or _working(window) < _SLOWER * max(*expected, *by_steps):
        return 0.0
    cores = sum(each.cpu_seconds or 0 for each in others) / sum(w.seconds for w in others)
    usual_cpu = statistics.median(_scaled(others, window, lambda each: each.cpu_seconds or 0))
    if cores < _BUSY_CORES and excess < _SHORTEST_IDLE_SECONDS:
        return 0.0
    extra_cpu = (window.cpu_seconds or 0) - usual_cpu
    return excess if extra_cpu < _IDLE_SHARE * min(1, max(cores, _BUSY_CORES)) * excess else 0.0


def _working(window: Window) -> float:
    return max(0.0, window.seconds - (window.input_wait_seconds or 0))


def _scaled(
    others: Sequence[Window], window: Window, figure: Callable[[Window], float]
) -> list[float]:
    """What each of the others would have needed for the window's work."""

    def ratio(other: Window) -> float:
        counts = ((w.flops, w.tokens, w.samples, w.steps) for w in (window, other))
        return float(next(a / b for a, b in zip(*counts, strict=True) if a and b))

    return [figure(other) * ratio(other) for other in others]
