"""Stored results of one side against those of another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trainmark.results.differences import describe_side, differences
from trainmark.results.identity import hardware_key, request_key
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import estimate_ratio
from trainmark.results.verdicts import Comparison, observations_needed, verdict
from trainmark.schema.case import Case
from trainmark.schema.record import Window

# From this many, a whole run is the unit: runs differ more than the repeats within one do.
_RUNS_AS_UNITS = 3


def last_runs(results: Sequence[Result], count: int) -> list[Result]:
    runs = set(list(dict.fromkeys(result.run_id for result in results))[-count:])
    return [result for result in results if result.run_id in runs]


def compare(
    base: Sequence[Result], new: Sequence[Result], threshold: float, any_hardware: bool
) -> tuple[list[Comparison], list[Case]]:
    """One for each case of the base, and each new case that failed. Then the other new cases."""
    olds, news = _by_request(base), _by_request(new)
    comparisons = []
    for key, results in olds.items():
        # An option may be spelt out on one side, and left to the machine on the other.
        same = (
            k for k, each in news.items() if k not in olds and each[-1].case == results[-1].case
        )
        partner = news.pop(key, None) or news.pop(next(same, key), [])
        if any(result.status != "unsupported" for result in (*results, *partner)):
            comparisons.append(_compare(results, partner, threshold, any_hardware))
    added = [each[-1] for each in news.values() if each[-1].status != "unsupported"]
    comparisons += [_missing(each, "new") for each in added if each.status != "ok"]
    return comparisons, [each.case for each in added if each.status == "ok"]


def _by_request(results: Sequence[Result]) -> dict[Case, list[Result]]:
    grouped: dict[Case, list[Result]] = defaultdict(list)
    for result in results:
        grouped[request_key(result)].append(result)
    return grouped


def _compare(
    base: list[Result], new: list[Result], threshold: float, any_hardware: bool
) -> Comparison:
    if not new:
        return Comparison(
            case=base[-1].case, ratio=None, verdict="missing", reason="the new side lacks this case"
        )
    for side, results in (("new", new), ("base", base)):
        if results[-1].status != "ok":
            return _missing(results[-1], side)
    old, fresh = ([r for r in side if r.status == "ok"] for side in (base, new))
    a, b = ([record for r in side for record in measured_records(r)] for side in (old, fresh))
    units = _units(old), _units(fresh)
    ratio, count = estimate_ratio(units[1], units[0]), min(map(len, units))
    found = Comparison(
        case=new[-1].case,
        ratio=ratio,
        verdict=verdict(ratio, threshold),
        observations=count,
        a=describe_side(base[-1].case, a),
        b=describe_side(new[-1].case, b),
        differences=differences(a[-1], b[-1]),
        notes=tuple(f"new: {warning}" for warning in new[-1].warnings),
    )
    if any(record.workload != a[0].workload for record in (*a, *b)):
        reason = "the model or its data has changed, so the work differs"
        return replace(found, ratio=None, verdict="inconclusive", reason=reason)
    if not any_hardware and any(hardware_key(each) != hardware_key(a[0]) for each in (*a, *b)):
        reason = "the hardware differs; --any-hardware compares it all the same"
        return replace(found, verdict="inconclusive", reason=reason)
    if count < 2:
        return replace(found, reason="one repeat gives no interval")
    if found.verdict == "inconclusive":
        return replace(found, observations_needed=observations_needed(ratio, count, threshold))
    return found


def _units(results: list[Result]) -> list[Sequence[Window]]:
    if len(results) >= _RUNS_AS_UNITS:
        return [[w for record in measured_records(r) for w in record.windows] for r in results]
    return [record.windows for result in results for record in measured_records(result)]


def _missing(result: Result, side: str) -> Comparison:
    reason = f"the {side} side is {result.status}: {result.reason}"
    return Comparison(case=result.case, ratio=None, verdict="missing", reason=reason)
