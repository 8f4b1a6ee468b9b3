"""Outcomes as text: a few lines as each row ends, and Markdown for docs/performance.md."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from targets import WIDEST_INTERVAL, Figure

from runner.outcomes import Outcome
from runner.rows import Form
from trainmark.cli.exit_status import FAILED, INCONCLUSIVE

_LONGEST_REASON = 300


def progress(outcome: Outcome) -> str:
    lines = [f"{outcome.row}: {_verdict(outcome)} ({outcome.seconds:.0f} s)"]
    for figure in outcome.figures:
        judged = f"; target {_target(figure)}: {figure.verdict}" if figure.target else ""
        lines.append(f"  {figure.name}: {_measured(figure)}{judged}")
    return "\n".join(lines)


def summary(form: Form, outcomes: Sequence[Outcome]) -> str:
    origins = dict.fromkeys(f"{each.origin.machine}, at {each.origin.commit}" for each in outcomes)
    counts = Counter(each.verdict for each in outcomes)
    minutes = sum(each.seconds for each in outcomes) / 60
    rows = [
        (f"`{each.row}`", each.covers, _verdict(each), f"{each.seconds:.0f}") for each in outcomes
    ]
    figures = [
        (f"`{each.row}`", figure.name, _measured(figure), _target(figure), figure.verdict or "")
        for each in outcomes
        for figure in each.figures
    ]
    return "\n\n".join(
        [
            f"The {form.name} form, on {'; '.join(origins)}.",
            _table(("Row", "Figure", "Measured (95% interval)", "Target", "Verdict"), figures),
            _table(("Row", "Covers", "Verdict", "Seconds"), rows),
            f"The rows took {minutes:.1f} minutes in all: "
            f"{', '.join(f'{count} {verdict}' for verdict, count in counts.items())}.",
        ]
    )


def exit_status(form: Form, outcomes: Sequence[Outcome]) -> int:
    verdicts = {each.verdict for each in outcomes}
    if verdicts & {"missed", "failed"}:
        return FAILED
    # The short form's intervals are often too wide to prove a target that its figures reach.
    figures = (figure for each in outcomes for figure in each.figures)
    falls_short = any(replace(figure, interval=None).verdict == "missed" for figure in figures)
    unproven = "inconclusive" in verdicts if form.long else falls_short
    return INCONCLUSIVE if unproven or "skipped" in verdicts else 0


def _verdict(outcome: Outcome) -> str:
    if not outcome.reason:
        return outcome.verdict
    reason = " ".join(outcome.reason.split())
    if len(reason) > _LONGEST_REASON:
        # A traceback names its cause last.
        reason = f"{reason[: _LONGEST_REASON // 3]} ... {reason[-2 * _LONGEST_REASON // 3 :]}"
    return f"{outcome.verdict}: {reason}"


def _measured(figure: Figure) -> str:
    value = _number(figure.value) + _unit(figure)
    if not figure.interval:
        return value
    low, high = figure.interval
    is_wide = high - figure.value > (WIDEST_INTERVAL - 1) * abs(figure.value)
    return f"{value} ({_number(low)} to {_number(high)}){' †' * is_wide}"


def _target(figure: Figure) -> str:
    if not (target := figure.target):
        return ""
    if target.most is None:
        return f"at least {target.least:g}{_unit(figure)}"
    if target.least is None:
        return f"at most {target.most:g}{_unit(figure)}"
    return f"{target.least:g} to {target.most:g}{_unit(figure)}"


def _number(value: float) -> str:
    """At least three significant digits, and never an exponent for a large number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or not value else f"{value:#.3g}"


def _unit(figure: Figure) -> str:
    return figure.unit if figure.unit in ("x", "%") else f" {figure.unit}"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    top, *lines = (
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in (heading, *rows)
    )
    return "\n".join([top, "|---" * len(heading) + "|", *lines])
