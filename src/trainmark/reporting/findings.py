"""The sentences with which the report answers, the most pressing first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trainmark.results.history import History
from trainmark.results.overview import Overview
from trainmark.results.result import Result


@dataclass(frozen=True)
class Finding:
    kind: Literal["change", "slow host", "failure", "work", "variants", "machines", "ranking"]
    subject: str
    text: str
    tone: Literal["bad", "good", "plain"] = "plain"
    # The one that it is about, if any.
    history: History | None = None


def findings(overview: Overview, whole: Mapping[str, Result]) -> list[Finding]:
    """`whole` has the results of `overview.needed_runs()`, by their `summary_id`."""
    return []
