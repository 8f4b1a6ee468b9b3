"""Which phases, operators and lines account for the difference between A and B."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from trainmark.results.differences import differences
from trainmark.results.explanation import limiting_shares
from trainmark.results.statistics import Estimate, total_samples
from trainmark.results.verdicts import verdict
from trainmark.schema.explanation import Cost, Difference, Explanation, Ratio, SourceLine
from trainmark.schema.record import Record

# How alike two texts in one function must be, to be taken for one line that was edited.
_ALIKE = 0.75


def difference_of(
    a: Sequence[Record], b: Sequence[Record], ratio: Estimate, pairs: int, threshold: float
) -> Difference:
    """Each side's records give its time, and the explanation in the first of them divides it.

    Shares alone would mislead: when one part grows, the shares of all the others shrink.
    """
    first, second = a[0].explanation, b[0].explanation
    assert first and second
    windows = [[w for record in side[1:] or side for w in record.windows] for side in (a, b)]
    steps = [sum(window.steps for window in side) for side in windows]
    old, new = ((total_samples(side) or 0) / n for side, n in zip(windows, steps, strict=True))
    # Short batches make the mean sizes differ a little. Uncounted samples leave only steps.
    per_step = not (old and new) or abs(new / old - 1) < 0.02
    seconds = sum(window.seconds for window in windows[0]) / steps[0] / (1 if per_step else old)
    total = Cost(name="total", a=seconds, b=seconds / ratio.value)
    judged = verdict(ratio, threshold)
    assert judged in ("faster", "slower", "same", "inconclusive")

    def ranked(shares: Iterable[Cost]) -> tuple[Cost, ...]:
        costs = [replace(each, a=each.a * total.a, b=each.b * total.b) for each in shares]
        costs.sort(key=lambda each: each.b - each.a, reverse=total.b > total.a)
        return tuple(costs)

    # Otherwise each operator would seem to cost nothing on the other side.
    is_alike = first.operators and second.operators and a[0].case.framework == b[0].case.framework
    return Difference(
        a=a[0].case,
        changes=differences(a[0], b[0]),
        ratio=Ratio(ratio.value, ratio.low, ratio.high),
        verdict=judged,
        pairs=pairs,
        per="step" if per_step else "sample",
        total=total,
        phases=ranked(_by_name(asdict(limiting_shares(first)), asdict(limiting_shares(second)))),
        operators=ranked(_by_name(_operators(first), _operators(second))) if is_alike else (),
        lines=ranked(matched_lines(first.lines, second.lines)),
    )


def side_notes(a: Record, b: Record) -> tuple[str, ...]:
    """What holds for one side alone names that side."""
    assert a.explanation and b.explanation
    first, second = (*a.explanation.notes, *a.warnings), (*b.explanation.notes, *b.warnings)
    return (
        *(each if each in second else f"in A, {each}" for each in first),
        *(f"in B, {each}" for each in second if each not in first),
    )


def matched_lines(a: Sequence[SourceLine], b: Sequence[SourceLine]) -> Iterator[Cost]:
    """In shares. Lines are known by their file, function and text, since an edit moves them."""
    olds, news = _by_text(a), _by_text(b)
    gone = {key: line for key, line in olds.items() if key not in news}
    for key, new in news.items():
        old = olds.get(key)
        if not old and new.source:
            texts = [each[2] for each in gone if each[:2] == key[:2]]
            for text in difflib.get_close_matches(new.source, texts, 1, _ALIKE):
                old = gone.pop((*key[:2], text))
        yield Cost(
            name=place_of(new),
            a=old.share if old else 0.0,
            b=new.share,
            source=new.source,
            earlier_source=old.source if old and old.source != new.source else "",
        )
    for old in gone.values():
        yield Cost(name=f"{place_of(old)}, of A", a=old.share, b=0.0, source=old.source)


def place_of(line: SourceLine) -> str:
    return f"{line.file}:{line.line} in {line.function}"


def _by_text(lines: Sequence[SourceLine]) -> dict[tuple[str, str, str], SourceLine]:
    """A text that stands twice in a function counts once, at its costlier place."""
    found: dict[tuple[str, str, str], SourceLine] = {}
    for line in lines:
        key = line.file, line.function, line.source or str(line.line)
        earlier = found.get(key)
        found[key] = replace(earlier, share=earlier.share + line.share) if earlier else line
    return found


def _operators(found: Explanation) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for each in found.operators:
        shares[each.name] += each.share
    return shares


def _by_name(a: Mapping[str, float], b: Mapping[str, float]) -> Iterator[Cost]:
    for name in dict.fromkeys([*a, *b]):
        if a.get(name) or b.get(name):
            yield Cost(name=name, a=a.get(name, 0.0), b=b.get(name, 0.0))
