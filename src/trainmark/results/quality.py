"""Signs that a number should be doubted, or withheld."""

import statistics
from collections.abc import Sequence

from trainmark.errors import CaseError
from trainmark.results.statistics import estimate_rate, in_one_unit, rate, rate_unit, repeats_needed
from trainmark.schema.record import Evaluation, Goal, Record, Window

_BOTTLENECK_SHARE = 0.2
_DRIFT = 1.15
_LOSS_GROWTH = 10
_SHORTEST_SECONDS = 0.2
# Of the timed seconds.
_STALLED_SHARE = 0.02


def check_updates(windows: Sequence[Window]) -> None:
    """A skipped update is cheaper than a real one, so many of them make the rate untrue."""
    skipped, steps = _skipped_and_steps(windows)
    if 2 * skipped > steps:
        raise CaseError(
            "diverged",
            f"gradients overflowed, so {skipped} of {steps} timed updates were skipped. "
            "Try a lower --loss-scale or --lr, or a longer --warmup",
        )


def meets_target(evaluation: Evaluation, target: float) -> bool:
    if evaluation.perplexity is None:
        return evaluation.accuracy >= target
    return evaluation.perplexity <= target


def missed_target(evaluations: Sequence[Evaluation], target: float) -> CaseError:
    perplexities = [each.perplexity for each in evaluations if each.perplexity is not None]
    best = min(perplexities) if perplexities else max(each.accuracy for each in evaluations)
    return CaseError(
        "failed",
        f"the best {'perplexity' if perplexities else 'accuracy'} in {len(evaluations)} epochs was "
        f"{best:.4g}, short of the target {target:g}. Allow more --epochs",
    )


def quality_warnings(record: Record) -> list[str]:
    windows = record.windows
    warnings = stall_warnings(windows)
    skipped, steps = _skipped_and_steps(windows)
    if skipped:
        warnings.append(f"loss scaling skipped {skipped} of {steps} timed updates")
    if any(window.compilations for window in windows):
        warnings.append("the step was compiled again in a timed window, which lowers the rate")
    if change := drift(windows):
        direction = "rose" if change > 1 else "fell"
        warnings.append(f"drift: the step time {direction} {abs(change - 1):.0%} during the timing")
    first, last = record.warmup[0].first_loss, windows[-1].mean_loss
    if first and last and first > 0 and last > _LOSS_GROWTH * first:
        cause = "its learning rate" if record.case.command else "--lr"
        warnings.append(f"the loss grew from {first:.3g} to {last:.3g}; {cause} may be too high")
    if sum(window.seconds for window in windows) < _SHORTEST_SECONDS:
        warnings.append(f"under {_SHORTEST_SECONDS} s was timed; more steps give a steadier rate")
    return warnings


def stall_warnings(windows: Sequence[Window]) -> list[str]:
    """Empty unless the rate is the lower for it."""
    lost, seconds = sum(w.stalled_seconds for w in windows), sum(w.seconds for w in windows)
    if not _STALLED_SHARE * seconds < lost < seconds:
        return []
    without = rate(windows) * seconds / (seconds - lost)
    return [
        f"stalled: training stood still for {lost:.1f} s of the {seconds:.1f} s timed. Without "
        f"that, the rate is about {without:{',.0f' if without >= 100 else '.3g'}} "
        f"{rate_unit(windows)}. Measure it again"
    ]


def disturbances(records: Sequence[Record]) -> list[str]:
    """Each stall among these repeats, and the first warning of other work."""
    found = [(r, warning) for r in records for warning in stall_warnings(r.windows)]
    found += [(r, each) for r in records for each in r.warnings if "other work" in each][:1]
    return [f"repeat {record.repeat + 1}: {warning}" for record, warning in found]


def repeat_warnings(records: Sequence[Record], measured: Sequence[Record]) -> tuple[str, ...]:
    warnings = [
        warning
        if all(warning in other.warnings for other in measured)
        else f"repeat {record.repeat + 1}: {warning}"
        for record in measured
        for warning in record.warnings
    ]
    if len(measured) < records[-1].repeats:
        warnings.append(f"only {len(measured)} of {records[-1].repeats} repeats finished")
    warnings += [
        f"repeat {record.repeat + 1} was run again after it ended as {record.status}"
        for record in records
        if record.status != "ok"
    ]
    return tuple(dict.fromkeys(warnings))


def input_warnings(wait_share: float | None) -> tuple[str, ...]:
    if (wait_share or 0) < _BOTTLENECK_SHARE:
        return ()
    return (f"input is the bottleneck: steps waited for it {wait_share:.0%} of the time",)


def goal_warnings(measured: Sequence[Record], goal: Goal) -> tuple[str, ...]:
    """Empty if the interval is as narrow as was asked."""
    asked, repeats = f"--error {100 * goal.error:g}", [record.windows for record in measured]
    if len(repeats) < goal.pilot:
        return (f"{asked} was not reached: its pilot needs {goal.pilot} repeats",)
    needed = repeats_needed(list(map(rate, in_one_unit(repeats))), goal.pilot, goal.error)
    if needed <= len(repeats):
        return ()
    found = estimate_rate(repeats, goal.pilot)
    assert found.high
    return (
        f"the {'--budget' if goal.is_last else 'run'} ended before {asked} was reached: "
        f"{len(repeats)} repeats gave {found.high / found.value - 1:.1%}, "
        f"and it needs about {needed:,}",
    )


def drift(windows: Sequence[Window]) -> float | None:
    """Late step time over early, if the last third stands clear of the first."""
    third = len(windows) // 3
    if third < 2:
        return None
    (windows,) = in_one_unit([windows])
    early, late = windows[:third], windows[-third:]
    change = statistics.fmean(map(_cost, late)) / statistics.fmean(map(_cost, early))
    quick, slow = (early, late) if change > 1 else (late, early)
    apart = _quartiles(quick)[1] * _DRIFT < _quartiles(slow)[0]
    return change if apart else None


def _quartiles(windows: Sequence[Window]) -> tuple[float, float]:
    costs = sorted(map(_cost, windows))
    return costs[len(costs) // 4], costs[-1 - len(costs) // 4]


def _cost(window: Window) -> float:
    """Per unit of work, since batches of words differ in length."""
    return (window.seconds - window.stalled_seconds) / (
        window.flops or window.samples or window.steps
    )


def _skipped_and_steps(windows: Sequence[Window]) -> tuple[int, int]:
    return sum(w.skipped_updates for w in windows), sum(w.steps for w in windows)
