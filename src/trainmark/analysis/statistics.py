"""Rates, and their intervals over fresh processes."""

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trainmark.record import Window

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, which one observation cannot give."""

    value: float
    low: float | None
    high: float | None


def rate(windows: Sequence[Window]) -> float:
    """Total samples over total time; a mean of rates would overstate it."""
    return sum(window.samples for window in windows) / math.fsum(w.seconds for w in windows)


def estimate_rate(repeats: Sequence[Sequence[Window]]) -> Estimate:
    """Each repeat counts once for the interval: the steps of a process are not independent."""
    pooled = rate([window for windows in repeats for window in windows])
    return _around(pooled, map(rate, repeats))


def estimate_scale(values: Sequence[float]) -> Estimate:
    """The geometric mean of one duration for each process, or one ratio for each fresh pair."""
    return _around(statistics.geometric_mean(values), values)


def _around(value: float, observations: Iterable[float]) -> Estimate:
    """Student's interval on logarithms: noise scales a rate, and the bounds stay positive."""
    logs = [math.log(observation) for observation in observations]
    if len(logs) < 2:
        return Estimate(value, None, None)
    mean = math.fsum(logs) / len(logs)
    variance = math.fsum((log - mean) ** 2 for log in logs) / (len(logs) - 1)
    factor = math.exp(_t_quantile(len(logs) - 1) * math.sqrt(variance / len(logs)))
    return Estimate(value, value / factor, value * factor)


@functools.cache
def _t_quantile(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
