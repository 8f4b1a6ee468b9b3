"""The report's section on health checks, which health.html lays out."""

from collections.abc import Sequence
from dataclasses import dataclass

from trainmark.reporting.health_tables import Table, headline, health_tables, verdict_title
from trainmark.results.health_verdict import StoredVerdict, stored_verdicts
from trainmark.results.result import Result


@dataclass(frozen=True)
class HealthArticle:
    title: str
    headline: str
    verdict: StoredVerdict
    tables: list[Table]


def health_articles(results: Sequence[Result]) -> list[HealthArticle]:
    """The latest verdict of each check of each set of hosts: the failed, and then the newest."""
    work = {each.run_id: (each.case.model, each.case.device) for each in results}
    latest: dict[object, StoredVerdict] = {}
    for each in reversed(stored_verdicts(results)):
        # A later check of less must not hide a failure.
        scope = work[each.run_id], len(each.devices), each.has_baseline
        latest.setdefault((frozenset(each.hosts), scope), each)
    return list(map(_article, sorted(latest.values(), key=lambda each: not each.problems)))


def _article(verdict: StoredVerdict) -> HealthArticle:
    tables = health_tables(verdict.devices, verdict.links, verdict.pairs, verdict.problems)
    for table in tables:
        table.rows.sort(key=lambda row: not any(cell.is_bad for cell in row))
    return HealthArticle(verdict_title(verdict), headline(verdict), verdict, tables)
