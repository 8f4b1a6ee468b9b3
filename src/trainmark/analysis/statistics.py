"""Rates, and their intervals over fresh processes."""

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


def estimate_ratio(
    above: Sequence[Sequence[Window]], below: Sequence[Sequence[Window]]
) -> Estimate:
    """Of two cases' rates, from separate repeats of each: Welch's interval on logarithms."""
    value = estimate_rate(above).value / estimate_rate(below).value
    sides = [[math.log(rate(windows)) for windows in side] for side in (above, below)]
    if min(map(len, sides)) < 2:
        return Estimate(value, None, None)
    errors = [(statistics.variance(logs) / len(logs), len(logs) - 1) for logs in sides]
    total = sum(error for error, _ in errors)
    if not total:
        return Estimate(value, value, value)
    freedom = 1 / sum((error / total) ** 2 / degrees for error, degrees in errors)
    factor = math.exp(_t_quantile(freedom) * math.sqrt(total))
    return Estimate(value, value / factor, value * factor)


def _around(value: float, observations: Iterable[float]) -> Estimate:
    """Student's interval on logarithms: noise scales a rate, and the bounds stay positive."""
    logs = [math.log(observation) for observation in observations]
    if len(logs) < 2:
        return Estimate(value, None, None)
    mean = math.fsum(logs) / len(logs)
    variance = math.fsum((log - mean) ** 2 for log in logs) / (len(logs) - 1)
    factor = math.exp(_t_quantile(len(logs) - 1) * math.sqrt(variance / len(logs)))
    return Estimate(value, value / factor, value * factor)


def _t_quantile(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
