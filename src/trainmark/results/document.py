"""The JSON of `run`, `show`, `export` and the server."""

from collections.abc import Sequence
from typing import Any

from trainmark.results.health_verdict import stored_verdicts
from trainmark.results.overview import Overview
from trainmark.results.result import Result
from trainmark.results.score import latest_scoring
from trainmark.results.summary import summarise


def results_document(results: Sequence[Result]) -> dict[str, Any]:
    return {
        "results": [each.to_dict() for each in results],
        **latest_scoring(results).to_dict(),
        "health": [each.to_dict() for each in stored_verdicts(results)],
    }


def stored_document(results: Sequence[Result]) -> dict[str, Any]:
    """Stored results have a history, which those of one run lack."""
    changes = Overview(list(map(summarise, results))).changes
    return results_document(results) | {"changes": [each.to_dict() for each in changes]}
