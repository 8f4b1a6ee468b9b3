"""The races of `explain`: each gets a part of the budget, and is cut off at the end of it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trainmark.errors import CaseError
from trainmark.experiments.advice import Candidate
from trainmark.experiments.budget import Budget, BudgetSpent
from trainmark.experiments.race_pair import RaceLimits, race_pair
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.results.statistics import Estimate, estimate_ratio
from trainmark.results.verdicts import look, verdict
from trainmark.schema.explanation import Advice, Ratio
from trainmark.schema.record import Record

# Two pairs are the fewest that give an interval, but it is then so wide that few races are settled.
_FEWEST_PAIRS, _WANTED_PAIRS = 2, 3.3
# For ending a pair's processes.
_TEARDOWN_SECONDS = 1.0
# A race that takes this many times its allowance must leave the rest to the others.
_OVERRUN = 2


class TrialRecorder(Recorder):
    """Keeps logs, and stores nothing: a trial is no part of the user's history."""

    def __init__(
        self,
        results: str,
        observer: Observer,
        check: Callable[[Series, Record], None] = lambda series, record: None,
    ) -> None:
        super().__init__(results, observer)
        self._peaks, self._check = None, check

    def save(self, record: Record) -> None:
        pass

    def keep(self, series: Series, record: Record, error: CaseError | None = None) -> Record:
        if (record := super().keep(series, record, error)).status == "ok":
            self._check(series, record)
        return record


@dataclass(frozen=True, kw_only=True)
class Raced:
    ratio: Estimate | None = None
    # Where there is no ratio.
    outcome: Literal["failed", "not applied", "untried"] = "untried"
    reason: str | None = None
    a: Sequence[Record] = ()
    b: Sequence[Record] = ()

    @property
    def pairs(self) -> int:
        return min(len(self.a), len(self.b))


class _NotAppliedError(Exception):
    pass


class Racing:
    def __init__(self, suite: Suite, budget: Budget, threshold: float, observer: Observer) -> None:
        self._suite, self._budget = suite, budget
        self._threshold, self._observer = threshold, observer

    def try_each(
        self, base: Planned, waiting: Sequence[Candidate], pair_seconds: float, seconds: float
    ) -> Iterator[Advice]:
        """Within that many seconds. The candidates share one 5% chance of a false verdict."""
        end, count = time.monotonic() + seconds, sum(bool(each.planned) for each in waiting)
        started = 0
        for each in waiting:
            if not each.planned:
                yield each.advice
                continue
            left = max(0.0, end - time.monotonic())
            self._observer.on_sweep(started, count, self._budget.left())
            wanted = _WANTED_PAIRS * (pair_seconds + _TEARDOWN_SECONDS)
            allowance = min(left, max(wanted, left / (count - started)))
            started += 1
            most = left if each.compiles else min(left, _OVERRUN * allowance)
            raced = self.race(base, each.planned, pair_seconds, allowance, count, each, most)
            if raced.pairs >= _FEWEST_PAIRS:
                # The very first process had the disk's cache cold.
                spent = left - (end - time.monotonic())
                pair_seconds = min(pair_seconds, spent / raced.pairs - _TEARDOWN_SECONDS)
            yield self._judged(each.advice, raced)

    def race(
        self,
        a: Planned,
        b: Planned,
        pair_seconds: float,
        seconds: float,
        cases: int,
        change: Candidate | None = None,
        most_seconds: float | None = None,
    ) -> Raced:
        """It aims to end within `seconds`, and is cut off after `most_seconds`."""
        if seconds < (least := _FEWEST_PAIRS * (pair_seconds + _TEARDOWN_SECONDS)):
            lacking = (
                f"a race needs {least:.0f} s, and the --budget had {seconds:.0f} s left for it"
            )
            return Raced(reason=lacking)
        sides = [Series(planned=replace(each, goal=None)) for each in (a, b)]

        def check(series: Series, record: Record) -> None:
            if change and series is sides[1] and (reason := change.unapplied(record)):
                raise _NotAppliedError(reason)

        recorder = TrialRecorder(self._suite.options.results, self._observer, check)
        began, reason = time.monotonic(), None
        try:
            with self._budget.enforced(most_seconds or seconds):
                limits = RaceLimits(self._threshold, seconds)
                found = race_pair(sides, recorder, self._suite, limits, cases)
        except _NotAppliedError as error:
            return Raced(outcome="not applied", reason=str(error))
        except BudgetSpent:
            reason = f"the --budget cut it off after {time.monotonic() - began:.0f} s"
        else:
            if not found.ratio:
                return _failed(sides, str(found.reason), is_change=bool(change))
        first, second = (side.records for side in sides)
        ratio = _ratio_so_far(first, second, cases) if reason else found.ratio
        return Raced(ratio=ratio, reason=reason, a=first, b=second)

    def _judged(self, advice: Advice, raced: Raced) -> Advice:
        if not (ratio := raced.ratio):
            how = advice.how if raced.outcome == "untried" else None
            return replace(advice, verdict=raced.outcome, reason=raced.reason, how=how)
        judged = verdict(ratio, self._threshold)
        assert judged in ("faster", "slower", "same", "inconclusive")
        # Such as a queue that flatters few steps. The machine's noise is no part of the change.
        caused = set.intersection(*(set(record.warnings) for record in raced.b[: raced.pairs]))
        caused -= {warning for record in raced.a for warning in record.warnings}
        reasons = [raced.reason if judged == "inconclusive" else None, *sorted(caused)]
        return replace(
            advice,
            ratio=Ratio(ratio.value, ratio.low, ratio.high),
            verdict=judged,
            reason="; ".join(filter(None, reasons)) or None,
            pairs=raced.pairs,
        )


def _failed(sides: Sequence[Series], reason: str, is_change: bool) -> Raced:
    base, changed = (next((r for r in side.records if r.status != "ok"), None) for side in sides)
    if is_change and base:
        return Raced(reason=f"the case failed without the change: {base.reason}")
    if is_change and changed:
        is_refused = changed.status == "unsupported"
        return Raced(outcome="not applied" if is_refused else "failed", reason=changed.reason)
    return Raced(outcome="failed", reason=reason)


def _ratio_so_far(a: Sequence[Record], b: Sequence[Record], cases: int) -> Estimate | None:
    """Of the pairs that finished."""
    ratios = [estimate_ratio([y.windows], [x.windows]).value for x, y in zip(a, b, strict=False)]
    return look(ratios, cases, is_last=True) if ratios else None
