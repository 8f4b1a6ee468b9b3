"""Where a series steps to a new level and stays there. docs/history.md explains the method.

The values are logarithms of rates, so a step is a ratio.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainmark.results.statistics import CONFIDENCE, USUAL_NOISE, Estimate, t_quantile

Values = NDArray[np.float64]

SMALLEST_STEP = 0.03
# The chance that a flat series shows a step, shared out among the places where one could be.
_FALSE_ALARMS = 0.002
# A short series cannot tell its own noise. The usual is assumed, and counts as so many values.
_USUAL_WEIGHT = 6
# In standard deviations.
_STRAY, _WORTH_A_TEST = 4.0, 3.5
_RECENT = 5
# Places whose fit is within this of the best are as good, at about 95%. It is twice a logarithm
# of likelihoods, as is the most that a hint may add.
_AS_GOOD, _STRONGEST_HINT = 6.0, 8.0


@dataclass(frozen=True)
class Step:
    # Of the first value at the new level, and the range in which that may lie.
    index: int
    earliest: int
    latest: int
    # The levels on either side, as rates, and the second over the first.
    before: float
    after: float
    ratio: Estimate


def find_steps(
    values: Sequence[float], own_error: float = 0.0, hints: Sequence[float] | None = None
) -> list[Step]:
    """`own_error` is the least noise that a value has.

    `hints` says for each value how many times likelier than usual a step just before it is.
    """
    if len(values) < 3:
        return []
    every, usual = np.asarray(values, dtype=np.float64), max(USUAL_NOISE, own_error)
    noise = _noise(every, usual)
    kept = np.flatnonzero(~_strays(every, noise))
    series = _Series(every[kept] - every[0], usual)
    bonus = np.zeros(len(kept))
    if hints is not None:
        # One at a stray value passes to the next that is kept.
        strongest = np.maximum.reduceat(np.asarray(hints)[: kept[-1] + 1], np.r_[0, kept[:-1] + 1])
        bonus = np.minimum(2 * np.log(strongest), _STRONGEST_HINT)
    cuts = series.pruned(series.candidates(noise))
    while (moved := series.pruned(series.placed(cuts, bonus))) != cuts and len(moved) < len(cuts):
        cuts = moved
    return series.steps(moved, bonus, kept.tolist(), float(every[0]))


def last_drop(values: Sequence[float], own_error: float = 0.0) -> float | None:
    """The fraction by which the last value lies below the few before it, if it is a stray."""
    if len(values) < 2:
        return None
    usual, earlier = max(USUAL_NOISE, own_error), np.asarray(values[:-1], dtype=np.float64)
    noise, recent = _noise(earlier, usual) if values[2:] else usual, earlier[-_RECENT:]
    gap = float(np.median(recent)) - values[-1]
    is_stray = min(gap, earlier[-1] - values[-1]) > _STRAY * noise * math.sqrt(1 + 1 / len(recent))
    return -math.expm1(-gap) if is_stray else None


def _noise(values: Values, usual: float) -> float:
    """From the differences of neighbours, whose lower median a few steps do not move."""
    gaps = np.sort(np.abs(np.diff(values)))
    seen, weight = gaps[(len(gaps) - 1) // 2] / 0.954, len(gaps) / 2
    return math.sqrt((weight * seen**2 + _USUAL_WEIGHT * usual**2) / (weight + _USUAL_WEIGHT))


def _strays(values: Values, noise: float) -> NDArray[np.bool_]:
    """Those far above both neighbours, or far below. The last has yet to be borne out."""
    rises = np.diff(values)
    up, down = rises > _STRAY * noise, rises < -_STRAY * noise
    # A disturbance only slows a run, so a first value that is high was real.
    inner = (up[:-1] & down[1:]) | (down[:-1] & up[1:])
    found: NDArray[np.bool_] = np.r_[up[0], inner, up[-1] | down[-1]]
    # A sound value between two strays looks like one, and is nearer than they to the level.
    for index in np.flatnonzero(found[:-1] & found[1:]):
        level = np.median(values[max(0, index - 3) : index + 5])
        pair = np.abs(values[index : index + 2] - level)
        found[index + int(pair.argmin())] &= pair.min() > _STRAY * noise
    return found if not found.all() else ~found


class _Series:
    """A cut is the index of the first value after a step."""

    def __init__(self, values: Values, usual: float) -> None:
        self._values, self._usual, self._count = values, usual, len(values)
        self._sums = np.r_[0, np.cumsum(values)]
        self._squares = float(values @ values)

    def candidates(self, noise: float) -> list[int]:
        """Binary segmentation, with windows of every width so that a short dip is seen too."""
        cuts, pending = [], [(0, self._count)]
        while pending:
            start, end = pending.pop()
            if end - start < 3:
                continue
            places = np.arange(start + 1, end)
            widths = 2 ** np.arange(1, (end - start).bit_length() + 1)[:, None]
            fits = self._fit(
                np.maximum(places - widths, start), places, np.minimum(places + widths, end)
            ).max(axis=0)
            if fits.max() > (_WORTH_A_TEST * noise) ** 2:
                cuts.append(cut := int(places[fits.argmax()]))
                pending += [(start, cut), (cut, end)]
        return sorted(cuts)

    def pruned(self, cuts: list[int]) -> list[int]:
        """Drops the weakest until every one that is left is beyond doubt."""
        cuts = list(cuts)
        while cuts:
            noise, freedom = self._noise(cuts)
            bar = t_quantile(freedom, 1 - _FALSE_ALARMS / max(1, self._count - 2))
            strengths = [self._strength(*each) / noise for each in self._sides(cuts)]
            if min(strengths) >= bar:
                break
            del cuts[strengths.index(min(strengths))]
        return cuts

    def placed(self, cuts: list[int], bonus: Values) -> list[int]:
        edges, (noise, _) = [0, *cuts, self._count], self._noise(cuts)
        for number in range(1, len(edges) - 1):
            start, end = edges[number - 1], edges[number + 1]
            edges[number] = start + 1 + int(self._scores(start, end, noise, bonus).argmax())
        return edges[1:-1]

    def steps(self, cuts: list[int], bonus: Values, indexes: list[int], base: float) -> list[Step]:
        noise, freedom = self._noise(cuts)
        found = []
        for start, cut, end in self._sides(cuts):
            scores = self._scores(start, end, noise, bonus)
            good = start + 1 + np.flatnonzero(scores >= scores[cut - start - 1] - _AS_GOOD)
            before, after = self._mean(start, cut), self._mean(cut, end)
            error = noise * math.sqrt(1 / (cut - start) + 1 / (end - cut))
            margin = t_quantile(freedom, CONFIDENCE) * error
            ratio = Estimate(*(math.exp(after - before + each) for each in (0, -margin, margin)))
            # A stray value at the edge may be of either side.
            places = indexes[cut], indexes[good[0] - 1] + 1, indexes[good[-1]]
            found.append(Step(*places, math.exp(base + before), math.exp(base + after), ratio))
        return found

    def _sides(self, cuts: list[int]) -> list[tuple[int, int, int]]:
        edges = [0, *cuts, self._count]
        return list(zip(edges, edges[1:], edges[2:], strict=False))

    def _mean(self, start: int, end: int) -> float:
        return float(self._sums[end] - self._sums[start]) / (end - start)

    def _fit(
        self, start: NDArray[np.int_] | int, cut: NDArray[np.int_], end: NDArray[np.int_] | int
    ) -> Values:
        """How much of the sum of squares each cut explains."""
        left, right = cut - start, end - cut
        before = (self._sums[cut] - self._sums[start]) / left
        after = (self._sums[end] - self._sums[cut]) / right
        fit: Values = (after - before) ** 2 * left * right / (left + right)
        return fit

    def _scores(self, start: int, end: int, noise: float, bonus: Values) -> Values:
        places = np.arange(start + 1, end)
        scores: Values = self._fit(start, places, end) / noise**2 + bonus[places]
        return scores

    def _noise(self, cuts: list[int]) -> tuple[float, int]:
        """With its degrees of freedom."""
        stretches = itertools.pairwise([0, *cuts, self._count])
        rest = self._squares - sum((b - a) * self._mean(a, b) ** 2 for a, b in stretches)
        freedom = self._count - len(cuts) - 1 + _USUAL_WEIGHT
        return math.sqrt((max(0, rest) + _USUAL_WEIGHT * self._usual**2) / freedom), freedom

    def _strength(self, start: int, cut: int, end: int) -> float:
        """The step over its error, for a noise of 1. No one slow value may make it."""
        before, after = self._values[start:cut], self._values[cut:end]
        size = self._mean(cut, end) - self._mean(start, cut)
        if abs(math.expm1(size)) < SMALLEST_STEP:
            return 0.0
        fast, slow = (before, after) if size < 0 else (after, before)
        if len(slow) < 2 or (len(fast) < 2 and (start or size > 0)):
            return 0.0
        gap = float(fast.mean() - (slow.sum() - slow.min()) / (len(slow) - 1))
        return gap / math.sqrt(1 / len(fast) + 1 / len(slow))
