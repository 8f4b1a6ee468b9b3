"""The top of the page: findings in groups, each with a link to what supports it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from trainmark.reporting import formatting
from trainmark.reporting.accounts import Account
from trainmark.reporting.findings import Finding
from trainmark.reporting.html.charts import Chart
from trainmark.reporting.html.failures import FailureItem
from trainmark.reporting.html.health import HealthArticle
from trainmark.reporting.html.scores import ScoreTable
from trainmark.reporting.names import hosts_name
from trainmark.reporting.scores import score_lines
from trainmark.results.history import History
from trainmark.results.naming import listed
from trainmark.results.score import Scoring

_NOUNS = {
    "change": "change",
    "slow host": "slow host",
    "work": "altered workload",
    "machines": "ranking",
    "ranking": "ranking",
}


@dataclass(frozen=True)
class Answer:
    subject: str
    text: str
    anchor: str
    tone: str = "plain"


@dataclass(frozen=True)
class Group:
    """Of one kind, so that many of them can fold without hiding another kind."""

    noun: str
    answers: Sequence[Answer]
    # Before the fold.
    most: int = 3


@dataclass(frozen=True)
class Anchors:
    histories: Mapping[History, Chart]
    hosts: Mapping[History, Chart]
    rankings: Sequence[Chart]

    def of(self, finding: Finding) -> str:
        if finding.history:
            chart = (self.hosts if finding.kind == "slow host" else self.histories).get(
                finding.history
            )
        else:
            # Its subject is a workload's title, and may go on to name a machine.
            named = (c for c in self.rankings if f"{finding.subject} ".startswith(f"{c.title} "))
            chart = max(named, key=lambda each: len(each.title), default=None)
        return chart.anchor if chart else "results"


def answer_groups(
    findings: Sequence[Finding],
    anchors: Anchors,
    failures: Sequence[FailureItem],
    health: Sequence[HealthArticle],
    scores: Sequence[ScoreTable],
    accounts: Sequence[Account],
) -> list[Group]:
    groups = [
        Group(noun, [Answer(f.subject, f.text, anchors.of(f), f.tone) for f in alike])
        for noun, alike in itertools.groupby(findings, lambda f: _NOUNS.get(f.kind, "comparison"))
    ]
    checks = list(map(_check, health, itertools.count(1)))
    after_changes = sum(each.noun == "change" for each in groups)
    groups[after_changes:after_changes] = [
        Group("failed health check", [each for each in checks if each.tone == "bad"]),
        Group("failure", list(_failed(failures))),
    ]
    explained = [
        Answer(each.title, " ".join(each.answer), f"explanation-{number}")
        for number, each in enumerate(accounts, 1)
    ]
    groups += [
        Group("score", list(map(_score, scores))),
        Group("explanation", explained),
        Group("health check", [each for each in checks if each.tone != "bad"]),
    ]
    groups = [each for each in groups if each.answers]
    # The first is the page's answer, so it gets more room.
    return [*(replace(each, most=2 * each.most) for each in groups[:1]), *groups[1:]]


def _failed(failures: Sequence[FailureItem]) -> Iterator[Answer]:
    failed = [each for each in failures if each.is_failed]
    if failed:
        names = [f"{each.name} ({each.status} on {each.host}, {each.date})" for each in failed]
        cases, hosts = {each.name for each in failed}, {each.host for each in failed}
        subject = f"{formatting.plural(len(cases), 'case')} failed"
        subject += f" on {len(hosts):,} hosts" * (len(failed) > len(cases) and len(hosts) > 1)
        yield Answer(subject, f"{listed(names)}.", "failures", "bad")
    elif failures:
        subject = (
            f"{formatting.plural(len({each.name for each in failures}), 'case')} could not be run"
        )
        names = [f"{each.name} ({each.status} on {each.host})" for each in failures]
        yield Answer(subject, f"{listed(names)}.", "failures")


def _check(article: HealthArticle, number: int) -> Answer:
    found, anchor = article.verdict, f"health-{number}"
    if not found.problems:
        subject = f"Health of {hosts_name(found.hosts)} on {found.created:.10}"
        return Answer(subject, article.headline, anchor)
    sick = list(dict.fromkeys(each.host for each in found.problems if each.host))
    first, *others = (each.message.rstrip(".") for each in found.problems)
    more = f" It found {formatting.plural(len(others), 'more problem')}." * bool(others)
    subject = f"Health check failed on {hosts_name(sick or found.hosts)}"
    return Answer(subject, f"On {found.created:.10}, {first}.{more}", anchor, "bad")


def _score(table: ScoreTable) -> Answer:
    figure, where, *_ = score_lines(Scoring(table.best))
    subject = "Highest score" if table.rows[1:] else "Score"
    subject += f', labelled "{table.best.label}"' * bool(table.best.label and table.rows[1:])
    return Answer(subject, f"{figure.removeprefix('Score: ')}: {where}.", "scores")
