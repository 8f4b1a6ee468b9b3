"""Breakdowns and explained records with chosen figures."""

from support.records import HOST, WORK, record
from trainmark.results.explanation import explanation_of
from trainmark.schema.breakdown import Breakdown, Line, Operator, Shares


def breakdown(lines=(), operators=(), fused=(), **shares):
    """Each line is (number, share), in `train.py`. What `shares` leave is `other`."""
    return Breakdown(
        steps=10,
        step_seconds=0.1,
        shares=Shares(**shares, other=1 - sum(shares.values())),
        fused=fused,
        operators=tuple(Operator(*each) for each in operators),
        lines=tuple(Line("train.py", number, "main", share) for number, share in lines),
    )


def explanation(*ranks, source=None):
    """`source` has the text of each line, by its number."""
    return explanation_of(ranks, lambda file, number: (source or {}).get(number, ""))


def explained(found, seconds=0.1, **fields):
    facts = {"environment": HOST, "workload": WORK, "run_id": "explained", "series": "explained"}
    return record(seconds, explanation=found, **facts | fields)
