"""What `explain` says, as sections that the terminal and the report each lay out."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TypeVar

from trainmark.reporting import formatting, labels
from trainmark.reporting.accounts import Account, Row, Section
from trainmark.results.explained_difference import place_of
from trainmark.results.explanation import limiting_shares
from trainmark.results.result import Result
from trainmark.schema.breakdown import Operator
from trainmark.schema.explanation import Advice, Cost, Difference, Explanation, Ratio, SourceLine

_Part = TypeVar("_Part", Operator, SourceLine)

_MOST_ROWS, _LEAST_SHARE = 5, 0.005
# Of the difference, or of the step, that the first line must hold to be named in the answer.
_NOTABLE = 0.15
_LONGEST_UNTRIED = 80
_NO_CAUSE = "So no cause is named, and the changes below may be noise."
_PHASES = {
    "input": "waiting for input",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "update": "the update",
    "communication": "communication",
    "other": "work outside the usual phases",
}


def accounts_of(results: Sequence[Result]) -> list[Account]:
    names = labels.full_names([result.case for result in results])
    return [_account(name, result) for name, result in zip(names, results, strict=True)]


def _account(name: str, result: Result) -> Account:
    found, rate = result.explanation, result.throughput
    if not (found and rate and result.step_seconds):
        return Account(f"{name}: {result.status}", [str(result.reason)])
    title = (
        f"{name}: {formatting.number(rate.value)} {rate.unit}, "
        f"{formatting.duration(result.step_seconds)} a step"
    )
    # A difference's notes hold the warnings of both sides.
    warnings = () if found.difference else result.records[-1].warnings
    notes = [f"Note: {note.rstrip('.')}." for note in (*found.notes, *warnings)]
    if difference := found.difference:
        changed = difference.changes
        notes[:0] = [f"What differs: {'; '.join(changed)}."] * bool(changed)
        answer = _difference_answer(difference, found.threshold)
        return Account(f"{name}: from A to B", answer, _difference_sections(difference), notes)
    whose = f" of rank {found.slow_rank.rank}" if found.slow_rank else ""
    operators = [Row((_percent(op.share),), op.name) for op in _largest(found.operators)]
    lines = [Row((_percent(at.share),), place_of(at), at.source) for at in _largest(found.lines)]
    tried = [each for each in found.advice if each.verdict != "untried"]
    untried = [each for each in found.advice if each.verdict == "untried"]
    sections = [
        _shares(found),
        Section(f"Costliest operators{whose}", operators),
        Section(f"Your costliest lines{whose}", lines),
        Section(
            "Changes that were raced: the rate's ratio, and its 95% interval", [*map(_tried, tried)]
        ),
        Section("Untried", [*map(_untried, untried)]),
    ]
    return Account(title, _answer(found), [each for each in sections if each.rows], notes)


def _answer(found: Explanation) -> list[str]:
    phase, share = max(asdict(limiting_shares(found)).items(), key=lambda pair: pair[1])
    answer = [f"The largest part of the step is {_PHASES[phase]}: {_percent(share)}."]
    if slow := found.slow_rank:
        answer = [
            f"Rank {slow.rank} is slow: the others spend {_percent(slow.share)} of the step "
            "waiting for it.",
            f"The largest part of its step is {_PHASES[phase]}: {_percent(share)}.",
        ]
    if found.lines and (line := found.lines[0]).share >= _NOTABLE:
        answer[-1] += f" The costliest line is {place_of(line)}: {_percent(line.share)}."
    gains = [
        (each.ratio.value, each) for each in found.advice if each.ratio and each.verdict == "faster"
    ]
    if gains:
        value, best = max(gains, key=lambda pair: pair[0])
        caution = " It changes the mathematics." * best.changes_mathematics
        answer.append(f"With {best.change}, it trained {value:.2f}x as fast.{caution}")
    elif any(each.ratio for each in found.advice):
        answer.append(f"No change that was tried proved faster.{_unsettled(found)}")
    return answer


def _unsettled(found: Explanation) -> str:
    """A gain that had too few pairs must not read as none."""
    ratios = {
        each.change: each.ratio.value
        for each in found.advice
        if each.ratio and each.verdict == "inconclusive" and each.ratio.value > 1 + found.threshold
    }
    if not ratios:
        return ""
    best = max(ratios, key=ratios.__getitem__)
    return f" A larger --budget may settle it for {best} ({ratios[best]:.2f}x)."


def _shares(found: Explanation) -> Section:
    columns = [asdict(found.shares)]
    title = "Shares of the step"
    if found.slow_rank:
        columns.insert(0, asdict(found.slow_rank.shares))
        title += f": of rank {found.slow_rank.rank}, and of the others"
    rows = [
        Row(tuple(_percent(each[phase]) for each in columns), phase + _fusion(phase, found.fused))
        for phase in sorted(columns[0], key=lambda phase: -columns[0][phase])
        if phase in found.fused or max(each[phase] for each in columns) >= _LEAST_SHARE
    ]
    return Section(title, rows)


def _fusion(phase: str, fused: Sequence[str]) -> str:
    others = " and ".join(each for each in fused if each != phase) or "other phases"
    return f" (fused with {others} by the compiler)" * (phase in fused)


def _tried(advice: Advice) -> Row:
    remarks = [advice.reason, _caution(advice)]
    if not advice.ratio:
        return Row(("", ""), f"{advice.verdict}: {advice.change}", remark=_sentences(remarks))
    # Only what helped, or may have, is worth copying.
    helps = advice.verdict != "same" and advice.ratio.value > 1
    return Row(
        (f"{advice.ratio.value:.2f}x", f"({_interval(advice.ratio)})"),
        f"{advice.verdict}: {advice.change}",
        (advice.how or "") * helps,
        _sentences(remarks),
    )


def _untried(advice: Advice) -> Row:
    mark = ", which changes the mathematics" * advice.changes_mathematics
    # Long lists of variables would fill the screen, and the JSON has them.
    how = (advice.how or "") * (len(advice.how or "") <= _LONGEST_UNTRIED)
    return Row((), f"{advice.change}{mark}: {advice.reason}", how)


def _caution(advice: Advice) -> str | None:
    return f"it changes the mathematics: {advice.caution}" if advice.changes_mathematics else None


def _difference_answer(found: Difference, threshold: float) -> list[str]:
    total, ratio = found.total, found.ratio
    times = f"{_time(total.b)} a {found.per}, against A's {_time(total.a)}"
    figures = f"{ratio.value:.2f}x A's rate ({_interval(ratio)}), {times}"
    if found.verdict == "same":
        return [f"B is the same as A within {100 * threshold:g}%: {figures}.", _NO_CAUSE]
    if found.verdict == "inconclusive":
        lead = "The difference is within noise" if found.pairs > 1 else "There is no verdict"
        if ratio.low and ratio.high and not ratio.low <= 1 <= ratio.high:
            lead = f"The difference may be less than {100 * threshold:g}%"
        return [f"{lead}: B has {figures}.", f"{_NO_CAUSE} A larger --budget may settle it."]
    gap = total.b - total.a
    causes = [
        f"{kind}{costs[0].name if kind else _PHASES[costs[0].name]} ({_change(costs[0])})"
        for kind, costs in (
            ("", found.phases),
            ("the line ", found.lines),
            ("the operator ", found.operators),
        )
        if costs and (costs[0].b - costs[0].a) / gap >= _NOTABLE
    ]
    return [
        f"B is {abs(ratio.value - 1):.0%} {found.verdict} than A: {figures}.",
        f"The largest part of the {_change(total)} is in {', in '.join(causes)}.",
    ]


def _difference_sections(found: Difference) -> list[Section]:
    def rows(costs: Sequence[Cost], most: int = _MOST_ROWS) -> list[Row]:
        sizes = [abs(cost.b - cost.a) for cost in costs]
        # A large change the other way is shown too, so that the rows add up.
        least = max([_LEAST_SHARE * found.total.a, *sorted(sizes, reverse=True)[most - 1 : most]])
        return [
            Row(
                (_change(cost), _time(cost.a), _time(cost.b)),
                cost.name,
                cost.source,
                f"In A: {cost.earlier_source}" if cost.earlier_source else "",
            )
            for cost, size in zip(costs, sizes, strict=True)
            if size >= least
        ]

    sections = [
        Section(f"{title}, for each {found.per}: the change, A and B", each)
        for title, each in (
            ("Phases", rows(found.phases, len(_PHASES))),
            ("Operators", rows(found.operators)),
            ("Your lines", rows(found.lines)),
        )
    ]
    return [each for each in sections if each.rows]


def _largest(parts: Sequence[_Part]) -> list[_Part]:
    return [each for each in parts if each.share >= _LEAST_SHARE][:_MOST_ROWS]


def _interval(ratio: Ratio) -> str:
    if ratio.low is None or ratio.high is None:
        return "no interval"
    return f"{ratio.low:.2f}-{ratio.high:.2f}" if ratio.high < 100 else "too wide"


def _percent(share: float) -> str:
    return f"{share:.0%}"


def _time(seconds: float) -> str:
    return formatting.duration(seconds) if seconds else "0"


def _change(cost: Cost) -> str:
    return f"{'-' if cost.b < cost.a else '+'}{_time(abs(cost.b - cost.a))}"


def _sentences(parts: Sequence[str | None]) -> str:
    return " ".join(f"{each[0].upper()}{each[1:].rstrip('.')}." for each in parts if each)
