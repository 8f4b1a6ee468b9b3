"""Rates, and their intervals over fresh processes."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from trainmark.results.student import t_quantile as t_quantile
from trainmark.schema.record import Record, Window

CONFIDENCE = 0.95
# Of a rate from run to run, where a history is too short to tell its own.
USUAL_NOISE = 0.025
SAMPLE_RATE, STEP_RATE = "samples/s", "steps/s"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, which one observation cannot give."""

    value: float
    low: float | None
    high: float | None

    def inverse(self) -> "Estimate":
        return Estimate(1 / self.value, self.high and 1 / self.high, self.low and 1 / self.low)


def rate(windows: Sequence[Window]) -> float:
    """Total samples over total time; a mean of rates would overstate it. Else steps over it."""
    done = total_samples(windows) or sum(window.steps for window in windows)
    return done / math.fsum([window.seconds for window in windows])


def total_samples(windows: Sequence[Window]) -> int | None:
    """None if any were not counted."""
    counts = [window.samples for window in windows if window.samples is not None]
    return sum(counts) if len(counts) == len(windows) else None


def rate_unit(windows: Iterable[Window]) -> str:
    return STEP_RATE if any(window.samples is None for window in windows) else SAMPLE_RATE


def in_one_unit(repeats: Sequence[Sequence[Window]]) -> Sequence[Sequence[Window]]:
    """All in steps, if any is: their rates are about to be set beside each other."""
    if all(rate_unit(windows) == SAMPLE_RATE for windows in repeats):
        return repeats
    return [[replace(window, samples=None) for window in windows] for windows in repeats]


def compile_seconds(record: Record) -> float | None:
    """How much longer its compiling steps took than steady ones."""
    steady = sum(w.seconds for w in record.windows) / sum(w.steps for w in record.windows)
    extras = [w.seconds - w.steps * steady for w in record.warmup if w.compilations]
    return max(0.0, sum(extras)) if extras else None


def estimate_rate(repeats: Sequence[Sequence[Window]], pilot: int | None = None) -> Estimate:
    """Each repeat counts once for the interval: the steps of a process are not independent.

    `pilot` is given where the first so many repeats decided how many there were.
    """
    pooled = _pooled(repeats)
    rates = list(map(rate, in_one_unit(repeats)))
    if pilot and len(rates) > pilot:
        return _widened(pooled, _two_stage_spread(rates, pilot) / math.sqrt(len(rates)))
    return around(pooled, rates)


def repeats_needed(rates: Sequence[float], pilot: int, error: float) -> int:
    """In all, for an interval within that fraction of the rate, as far as these show."""
    return math.ceil((_two_stage_spread(rates, pilot) / math.log1p(error)) ** 2)


def _two_stage_spread(rates: Sequence[float], pilot: int) -> float:
    """The margin of one observation, on logarithms.

    Stopping as soon as an interval looks narrow favours lucky runs. Stein's margin, which takes its
    spread from the pilot alone, holds wherever the run stops. Later repeats can only widen it.
    """
    return max(
        t_quantile(len(part) - 1, CONFIDENCE) * math.sqrt(len(part) * _squared_error(part))
        for part in (rates[:pilot], rates)
    )


def estimate_scale(values: Sequence[float], confidence: float = CONFIDENCE) -> Estimate:
    """The geometric mean of one duration for each process, or one ratio for each fresh pair."""
    return around(statistics.geometric_mean(values), values, confidence)


def estimate_ratio(
    above: Sequence[Sequence[Window]],
    below: Sequence[Sequence[Window]],
    confidence: float = CONFIDENCE,
) -> Estimate:
    """Of two cases' rates, from separate repeats of each."""
    above, below = in_one_unit(above), in_one_unit(below)
    value = _pooled(above) / _pooled(below)
    return estimate_scale_ratio(value, list(map(rate, above)), list(map(rate, below)), confidence)


def estimate_paired_ratio(
    pairs: Sequence[tuple[Sequence[Window], Sequence[Window]]], confidence: float = CONFIDENCE
) -> Estimate:
    """Of two cases' rates. Each pair of processes counts once, however many turns it took."""
    above, below = zip(*pairs, strict=True)
    ratios = [rate(first) / rate(second) for first, second in pairs]
    return around(_pooled(above) / _pooled(below), ratios, confidence)


def estimate_scale_ratio(
    value: float, above: Sequence[float], below: Sequence[float], confidence: float = CONFIDENCE
) -> Estimate:
    """Welch's interval on the logarithms of two sets of observations, around their ratio."""
    if min(len(above), len(below)) < 2:
        return Estimate(value, None, None)
    errors = [(_squared_error(side), len(side) - 1) for side in (above, below)]
    total = sum(error for error, _ in errors)
    if not total:
        return Estimate(value, value, value)
    freedom = 1 / sum((error / total) ** 2 / degrees for error, degrees in errors)
    return _widened(value, t_quantile(freedom, confidence) * math.sqrt(total))


def around(value: float, observations: Iterable[float], confidence: float = CONFIDENCE) -> Estimate:
    """Student's interval on logarithms: noise scales a rate, and the bounds stay positive."""
    seen = list(observations)
    if len(seen) < 2:
        return Estimate(value, None, None)
    return _widened(value, t_quantile(len(seen) - 1, confidence) * math.sqrt(_squared_error(seen)))


def log_error(observations: Sequence[float]) -> float:
    """The standard error of the mean of their logarithms, or 0 where they cannot tell it."""
    return math.sqrt(_squared_error(observations)) if observations[1:] else 0.0


def _pooled(repeats: Sequence[Sequence[Window]]) -> float:
    return rate([window for windows in repeats for window in windows])


def _squared_error(observations: Sequence[float]) -> float:
    """Of the mean of their logarithms."""
    logs = [math.log(observation) for observation in observations]
    mean = math.fsum(logs) / len(logs)
    return math.fsum((log - mean) ** 2 for log in logs) / (len(logs) - 1) / len(logs)


def _widened(value: float, log_margin: float) -> Estimate:
    factor = math.exp(min(log_margin, 100))
    return Estimate(value, value / factor, value * factor)
