"""A measured figure, its 95% interval, and how it is judged against its target."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trainmark.results.statistics import CONFIDENCE, estimate_scale, t_quantile

# The upper bound over the value. A figure with a wider interval is only a guide.
WIDEST_INTERVAL = 1.05

Verdict = Literal["met", "inconclusive", "missed"]


@dataclass(frozen=True)
class Target:
    least: float | None = None
    most: float | None = None

    def judge(self, low: float, high: float) -> Verdict:
        """It takes the whole interval to meet a target, and the whole interval to miss it."""
        least = -math.inf if self.least is None else self.least
        most = math.inf if self.most is None else self.most
        if high < least or low > most:
            return "missed"
        return "met" if least <= low and high <= most else "inconclusive"


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    value: float
    # None for a single reading, a largest value or an exact count.
    interval: tuple[float, float] | None = None
    target: Target | None = None
    # One for each fresh process, or each fresh pair.
    observations: tuple[float, ...] = ()

    @property
    def verdict(self) -> Verdict | None:
        if self.target is None:
            return None
        return self.target.judge(*(self.interval or (self.value, self.value)))


def geometric_mean(
    name: str, unit: str, observations: Sequence[float], target: Target | None = None
) -> Figure:
    """For rates, durations and ratios, which noise scales."""
    mean = estimate_scale(observations)
    if mean.low is None or mean.high is None:
        raise ValueError(f"{name}: an interval needs two observations")
    return Figure(name, unit, mean.value, (mean.low, mean.high), target, tuple(observations))


def arithmetic_mean(name: str, unit: str, observations: Sequence[float], target: Target) -> Figure:
    """For differences and small shares, which can be zero or less."""
    mean, count = statistics.fmean(observations), len(observations)
    margin = t_quantile(count - 1, CONFIDENCE) * statistics.stdev(observations) / math.sqrt(count)
    return Figure(name, unit, mean, (mean - margin, mean + margin), target, tuple(observations))


def share_of_tries(name: str, hits: int, tries: int, target: Target) -> Figure:
    """With Clopper and Pearson's exact interval."""
    from scipy.stats import binomtest

    low, high = binomtest(hits, tries).proportion_ci(CONFIDENCE, method="exact")
    return Figure(name, "%", 100 * hits / tries, (100 * float(low), 100 * float(high)), target)
