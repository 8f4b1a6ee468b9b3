"""From the ratio of two rates to a verdict, also when it is looked at again and again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trainmark.results.plain import plain
from trainmark.results.statistics import (
    CONFIDENCE,
    SAMPLE_RATE,
    Estimate,
    estimate_scale,
    t_quantile,
)
from trainmark.schema.case import Case

Verdict = Literal["faster", "slower", "same", "inconclusive", "missing", "planned"]

# After how many pairs a race may stop, and the share of the allowed error that each look spends.
# What is left goes to the look at the end of the budget.
_LOOKS = {4: 0.1, 6: 0.25, 9: 0.2, 14: 0.1, 22: 0.05, 35: 0.04, 55: 0.03, 90: 0.03}
_MOST_REPEATS = 1000


@dataclass(frozen=True, kw_only=True)
class Side:
    case: Case
    rate: float | None
    first_loss: float | None
    # The GPU's where it is known, and otherwise the host's.
    peak_memory_bytes: int | None
    # Of the very first step alone, which holds the compilation but not the start-up.
    first_step_seconds: float | None
    peak_resident_bytes: int | None = None
    peak_device_bytes: int | None = None
    # Of the rate.
    unit: str = SAMPLE_RATE
    cost_per_million_samples: float | None = None
    joules_per_sample: float | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    case: Case
    # B's rate over A's, or the new over the base.
    ratio: Estimate | None
    verdict: Verdict
    reason: str | None = None
    # Pairs, or the repeats or runs of the side that has fewer.
    observations: int = 0
    observations_needed: int | None = None
    a: Side | None = None
    b: Side | None = None
    # The largest relative gap over the first steps, where both start alike.
    loss_difference: float | None = None
    differences: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def per_dollar(self) -> float | None:
        """B's samples for a dollar, over A's."""
        return self._gain(lambda side: side.cost_per_million_samples)

    @property
    def per_joule(self) -> float | None:
        return self._gain(lambda side: side.joules_per_sample)

    def _gain(self, expense: Callable[[Side], float | None]) -> float | None:
        a, b = (side and expense(side) for side in (self.a, self.b))
        return a / b if a and b and self.ratio else None

    def reversed(self, threshold: float) -> "Comparison":
        """A over B."""
        assert self.a and self.ratio
        ratio = self.ratio.inverse()
        return Comparison(
            case=self.a.case,
            ratio=ratio,
            verdict=verdict(ratio, threshold),
            observations=self.observations,
            a=self.b,
            b=self.a,
            loss_difference=self.loss_difference,
        )

    def to_dict(self) -> dict[str, Any]:
        return {**plain(self), "per_dollar": self.per_dollar, "per_joule": self.per_joule}


def verdict(ratio: Estimate, threshold: float) -> Verdict:
    """`threshold` is a fraction."""
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    if ratio.high < 1 and ratio.value < 1 - threshold:
        return "slower"
    if ratio.low > 1 and ratio.value > 1 + threshold:
        return "faster"
    return "same" if 1 - threshold <= ratio.low and ratio.high <= 1 + threshold else "inconclusive"


def observations_needed(ratio: Estimate, count: int, threshold: float) -> int | None:
    """To settle it, if the estimate and the noise stayed as they are. None if out of reach."""
    if ratio.high is None or count < 2:
        return None
    noise = (
        math.log(ratio.high / ratio.value) * math.sqrt(count) / t_quantile(count - 1, CONFIDENCE)
    )
    more = count
    while (more := max(more + 1, round(1.1 * more))) <= _MOST_REPEATS:
        factor = math.exp(noise * t_quantile(more - 1, CONFIDENCE) / math.sqrt(more))
        narrower = Estimate(ratio.value, ratio.value / factor, ratio.value * factor)
        if verdict(narrower, threshold) != "inconclusive":
            return more
    return None


def look(ratios: Sequence[float], cases: int, is_last: bool) -> Estimate | None:
    """None where it is not time to look.

    The looks of all the cases together miss the truth at most 5% of the time, so a race may stop
    at any of them.
    """
    spent = sum(share for pairs, share in _LOOKS.items() if pairs < len(ratios))
    share = 1 - spent if is_last else _LOOKS.get(len(ratios))
    if share is None:
        return None
    return estimate_scale(ratios, 1 - (1 - CONFIDENCE) * share / cases)
