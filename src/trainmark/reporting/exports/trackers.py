"""For services that follow a figure by its name from commit to commit."""

import json
from collections.abc import Sequence
from typing import Any

from trainmark.reporting import formatting, labels
from trainmark.results.result import Result

_LONGEST_NAME = 1024


def as_bencher(results: Sequence[Result]) -> str:
    document: dict[str, Any] = {}
    for name, result in _latest(results).items():
        assert result.throughput
        rate = result.throughput
        bounds = {"lower_value": rate.low, "upper_value": rate.high} if rate.low else {}
        costs = {measure: {"value": value} for measure, value, _ in _costs(result)}
        document[name] = {"throughput": {"value": rate.value, **bounds}, **costs}
    return json.dumps(document, indent=2) + "\n"


def as_github_throughput(results: Sequence[Result]) -> str:
    """For `tool: customBiggerIsBetter`."""
    entries = [
        {"name": name, "unit": rate.unit, "value": rate.value}
        | ({"range": formatting.interval(rate)} if rate.low else {})
        for name, result in _latest(results).items()
        if (rate := result.throughput)
    ]
    return json.dumps(entries, indent=2) + "\n"


def as_github_costs(results: Sequence[Result]) -> str:
    """For `tool: customSmallerIsBetter`."""
    entries = [
        {"name": f"{name}: {measure}", "unit": unit, "value": value}
        for name, result in _latest(results).items()
        for measure, value, unit in _costs(result)
    ]
    return json.dumps(entries, indent=2) + "\n"


def _latest(results: Sequence[Result]) -> dict[str, Result]:
    """A case whose latest run failed is left out: an older figure would hide that."""
    latest = {result.case: result for result in results}
    alike: dict[str, list[Result]] = {}
    for result in latest.values():
        alike.setdefault(labels.lasting_name(result.case), []).append(result)
    named = {}
    for name, group in alike.items():
        varying = labels.varying_facets([result.case for result in group])
        for result in group:
            extra = [labels.facets(result.case)[facet] for facet in varying]
            named[" ".join([name, *extra])[-_LONGEST_NAME:]] = result
    return {name: result for name, result in named.items() if result.throughput}


def _costs(result: Result) -> list[tuple[str, float, str]]:
    costs = [
        ("step-seconds", result.step_seconds, "s"),
        ("first-step-seconds", result.seconds_to_first_step, "s"),
        ("peak-memory-bytes", result.peak_device_bytes or result.peak_resident_bytes, "bytes"),
        ("joules-per-sample", result.power.joules_per_sample, "J"),
    ]
    return [(name, value, unit) for name, value, unit in costs if value is not None]
