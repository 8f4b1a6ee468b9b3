"""From the breakdowns of a case's ranks to one account of its step."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from trainmark.results.result import Result
from trainmark.schema.breakdown import Breakdown, Operator, Shares
from trainmark.schema.explanation import Explanation, SlowRank, SourceLine
from trainmark.schema.redaction import redact

K = TypeVar("K", bound=Hashable)

# Those of a result that stand beside its explanation.
RESULT_FIELDS = ("case", "status", "reason", "throughput", "step_seconds", "warnings", "run_id")
# Of a step. Ranks that do the same work differ by less.
_LEAST_WAIT = 0.1
_LONGEST_SOURCE = 200


def explanation_of(ranks: Sequence[Breakdown], read_line: Callable[[str, int], str]) -> Explanation:
    """`read_line` gives the text at a file's line."""
    slow = slow_rank(ranks)
    listed = [ranks[slow.rank]] if slow else ranks
    others = [each for number, each in enumerate(ranks) if not slow or number != slow.rank]
    operators = _means([[(op.name, op.share) for op in each.operators] for each in listed])
    lines = _means(
        [[((at.file, at.line, at.function), at.share) for at in each.lines] for each in listed]
    )
    return Explanation(
        steps=ranks[0].steps,
        shares=Shares(**dict(_means([asdict(each.shares).items() for each in others]))),
        fused=tuple(dict.fromkeys(phase for each in ranks for phase in each.fused)),
        operators=tuple(Operator(*each) for each in operators),
        lines=tuple(
            # Filtered before it is cut, since half a secret may not look like one.
            SourceLine(*at, share, redact(read_line(*at[:2]).strip())[:_LONGEST_SOURCE])
            for at, share in lines
        ),
        slow_rank=slow,
        notes=tuple(dict.fromkeys(note for each in ranks for note in each.notes)),
    )


def slow_rank(ranks: Sequence[Breakdown]) -> SlowRank | None:
    """The last to reach an exchange waits for nobody, so its communication is the true cost."""
    waits = [each.shares.communication for each in ranks]
    slowest = waits.index(min(waits))
    others = waits[:slowest] + waits[slowest + 1 :]
    waited = statistics.fmean(others) - waits[slowest] if others else 0.0
    if waited < _LEAST_WAIT:
        return None
    return SlowRank(rank=slowest, share=waited, shares=ranks[slowest].shares)


def limiting_shares(found: Explanation) -> Shares:
    """Of the ranks that set the pace."""
    return found.slow_rank.shares if found.slow_rank else found.shares


def explanation_row(result: Result) -> dict[str, Any]:
    """As `explain --json` prints it."""
    empty: dict[str, Any] = {"shares": None, "operators": [], "lines": [], "advice": []}
    whole = result.to_dict()
    found = asdict(result.explanation) if result.explanation else empty
    if result.explanation and (difference := result.explanation.difference):
        found["difference"]["a"] = difference.a.stated()
    return {name: whole[name] for name in RESULT_FIELDS} | found


def _means(ranks: Sequence[Iterable[tuple[K, float]]]) -> list[tuple[K, float]]:
    """Largest first. What a rank lacks counts as nothing there."""
    sums: dict[K, float] = defaultdict(float)
    for shares in ranks:
        for key, share in shares:
            sums[key] += share / len(ranks)
    return sorted(sums.items(), key=lambda pair: -pair[1])
