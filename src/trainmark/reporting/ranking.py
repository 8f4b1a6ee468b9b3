"""The sentences under a table: which case is fastest, and which cannot be told apart."""

import itertools
from collections.abc import Sequence

from trainmark.reporting.formatting import MULTIPLE, percent
from trainmark.results.identity import rivals_key
from trainmark.results.naming import listed
from trainmark.results.ranking import is_level, ratio, shared_groups
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import Estimate

_Named = tuple[str, Result]


def ranking_lines(names: Sequence[str], results: Sequence[Result]) -> list[str]:
    rivals: dict[object, list[_Named]] = {}
    for name, result in zip(names, results, strict=True):
        if result.relative:
            rivals.setdefault(rivals_key(result), []).append((name, result))
    methods, verdicts = [], []
    for cases in rivals.values():
        ranked = sorted(cases, key=lambda each: _relative(each).value, reverse=True)
        # A filter may have left the fastest out.
        if ranked[1:] and _relative(ranked[0]).value >= 1:
            methods += _method(ranked)
            verdicts.append(" ".join([*_lead(ranked), *_ties(ranked)]))
    return [*dict.fromkeys(methods), *verdicts]


def _method(ranked: Sequence[_Named]) -> list[str]:
    """Nothing for short turns, which are the rule."""
    apart: dict[str, list[str]] = {}
    for name, result in ranked:
        if result.apart_reason:
            apart.setdefault(result.apart_reason, []).append(name)
    lines = [
        f"Whole processes alternated{'' if len(names) == len(ranked) else f' for {listed(names)}'}"
        f", since {reason}."
        for reason, names in apart.items()
    ]
    fastest = measured_records(ranked[0][1])
    later = [n for n, each in ranked[1:] if not shared_groups(measured_records(each), fastest)]
    if later:
        lines.append(
            f"{listed(later)} ran at other times than {ranked[0][0]}, so drift may be in the ratio."
        )
    return lines


def _lead(ranked: Sequence[_Named]) -> list[str]:
    (first, _), *others = ranked
    if any(_relative(each).low is None for each in others):
        return [f"{first} was fastest, {_margin(others[0])}, but one repeat cannot rank them."]
    level = [each for each in others if is_level(_relative(each))]
    behind = [each for each in others if not is_level(_relative(each))]
    if not level:
        return [f"{first} is fastest, {_margin(behind[0])}."]
    margins = ", and ".join(_margin(each) for each in (level[0], *behind[:1]))
    return [
        f"{first} cannot be told apart from {listed([name for name, _ in level])}.",
        f"It came out fastest, {margins}.",
    ]


def _ties(ranked: Sequence[_Named]) -> list[str]:
    """Among neighbours that are clearly not the fastest."""
    behind = [each for each in ranked[1:] if not is_level(_relative(each))]
    ties = [
        f"{a[0]} from {b[0]}"
        for a, b in itertools.pairwise(behind)
        if is_level(ratio(measured_records(a[1]), measured_records(b[1])))
    ]
    return [f"These repeats cannot tell {listed(ties, 'or')}."] if ties else []


def _margin(other: _Named) -> str:
    """Of the fastest, over this one."""
    name, found = other[0], _relative(other).inverse()
    lead, bounds = found.value, [each for each in (found.low, found.high) if each]
    if lead >= MULTIPLE:
        words, ends = f"{lead:.2f} times as fast as {name}", [f"{each:.2f}" for each in bounds]
    else:
        words, ends = f"{percent(lead - 1)} ahead of {name}", [percent(each - 1) for each in bounds]
    return f"{words} (95% interval {' to '.join(ends)})" if ends else words


def _relative(case: _Named) -> Estimate:
    assert case[1].relative
    return case[1].relative
