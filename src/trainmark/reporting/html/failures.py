"""Each host's last try of a case, where that gave no number."""

from collections.abc import Mapping
from dataclasses import dataclass

from trainmark.reporting import formatting
from trainmark.reporting.changes import differences_text
from trainmark.reporting.names import hosts_name
from trainmark.results.changes import differences_of
from trainmark.results.history import History
from trainmark.results.overview import Failure, Overview


@dataclass(frozen=True)
class FailureItem:
    name: str
    host: str
    date: str
    status: str
    is_failed: bool
    reason: str
    # Its last number on that host, and what has differed since.
    before: str
    history: History


def is_failed(status: str) -> bool:
    """What the findings count as failed, and the table's filter finds by that word."""
    return status not in ("ok", "unsupported", "planned")


def failure_items(overview: Overview, names: Mapping[History, str]) -> list[FailureItem]:
    return [
        FailureItem(
            name=names[each.history],
            host=hosts_name(each.result.hosts),
            date=each.result.date,
            status=each.result.status,
            is_failed=is_failed(each.result.status),
            reason=each.result.reason or "",
            before=_before(each),
            history=each.history,
        )
        for each in overview.failures
    ]


def _before(failure: Failure) -> str:
    result = failure.result
    if not (last := failure.history.latest.get(result.hosts)):
        return ""
    rate = f"{formatting.number(last.rate or 0)} {last.unit}"
    said = f"It last trained there on {last.date}, at {rate}."
    # One that ended before its host was described lacks facts, which is no difference.
    differing = differences_of(dict(last.facts), dict(result.facts)) if result.machine else ()
    since = differences_text([each for each in differing if each.after is not None])
    return said + f" Since then, {since}." * bool(since)
