"""For services that follow a figure by its name from commit to commit."""

import json
from collections.abc import Sequence
from typing import Literal

from trainmark.reporting import formatting, labels
from trainmark.results import metrics
from trainmark.results.figure import Metric, as_estimate
from trainmark.results.identity import lasting_case
from trainmark.results.result import Result
from trainmark.results.statistics import Estimate

_LONGEST_NAME = 1024


def as_bencher(results: Sequence[Result]) -> str:
    document = {
        name: {
            metric.tracker: {"value": found.value}
            | ({"lower_value": found.low, "upper_value": found.high} if found.low else {})
            for metric, found in _tracked(result)
        }
        for name, result in _latest(results).items()
    }
    return json.dumps(document, indent=2) + "\n"


def as_github_throughput(results: Sequence[Result]) -> str:
    """For `tool: customBiggerIsBetter`."""
    return _as_github(results, "higher")


def as_github_costs(results: Sequence[Result]) -> str:
    """For `tool: customSmallerIsBetter`."""
    return _as_github(results, "lower")


def _as_github(results: Sequence[Result], better: Literal["higher", "lower"]) -> str:
    entries = [
        {
            "name": name if metric is metrics.THROUGHPUT else f"{name}: {metric.tracker}",
            "unit": metric.unit,
            "value": found.value,
        }
        | ({"range": formatting.interval(found)} if found.low else {})
        for name, result in _latest(results).items()
        for metric, found in _tracked(result)
        if metric.better == better
    ]
    return json.dumps(entries, indent=2) + "\n"


def _latest(results: Sequence[Result]) -> dict[str, Result]:
    """A case whose latest run failed is left out: an older figure would hide that."""
    latest = {lasting_case(result.records[-1]): result for result in results}
    names = labels.history_names(latest)
    return {
        names[case][-_LONGEST_NAME:]: result for case, result in latest.items() if result.throughput
    }


def _tracked(result: Result) -> list[tuple[Metric, Estimate]]:
    return [
        (metric, as_estimate(value))
        for metric in metrics.METRICS
        if metric.tracker and (value := metric.read(result)) is not None
    ]
