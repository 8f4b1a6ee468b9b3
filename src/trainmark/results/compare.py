"""Stored results of one side against those of another."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trainmark.results.differences import describe_side, differences
from trainmark.results.identity import hardware_key, lasting_case, request_key, revision_key
from trainmark.results.quality import stall_warnings
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import estimate_ratio
from trainmark.results.verdicts import Comparison, observations_needed, verdict
from trainmark.results.work import code_change, knows_its_inputs, unit_change, work_changes
from trainmark.schema.case import Case
from trainmark.schema.record import Record, Window
from trainmark.schema.subject import is_own

# From this many, a whole run is the unit: runs differ more than the repeats within one do.
_RUNS_AS_UNITS = 3
_TIME = re.compile(r"\d{8}T\d{6}")


def compare(
    base: Sequence[Result],
    new: Sequence[Result],
    threshold: float,
    any_hardware: bool,
    unreadable: Sequence[Path] = (),
) -> tuple[list[Comparison], list[Case]]:
    """One for each case of the base, and each new case that failed. Then the other new cases.

    `unreadable` is what the new side's folder holds besides.
    """
    olds, news = _by_request(base), _by_request(new)
    comparisons = []
    for key, results in olds.items():
        # An option may be spelt out on one side, and left to the machine on the other.
        same = (k for k, each in news.items() if k not in olds and _pairs(results[-1], each[-1]))
        partner = news.pop(key, None) or news.pop(next(same, key), [])
        if any(result.status != "unsupported" for result in (*results, *partner)):
            comparisons.append(_compare(results, partner, threshold, any_hardware))
    if lost := _lost_records(base, new, unreadable):
        reason = f"the new side's latest records may be among those that cannot be read: {lost[0]}"
        comparisons = [
            each if each.verdict == "missing" else _withheld(replace(each, ratio=None), reason)
            for each in comparisons
        ]
    added = [each[-1] for each in news.values() if each[-1].status != "unsupported"]
    comparisons += [_missing(each, "new") for each in added if each.status != "ok"]
    return comparisons, [each.case for each in added if each.status == "ok"]


def _pairs(old: Result, new: Result) -> bool:
    is_copy = old.data_fingerprint and old.data_fingerprint == new.data_fingerprint
    return old.case == (replace(new.case, data=old.case.data) if is_copy else new.case)


def _lost_records(
    base: Sequence[Result], new: Sequence[Result], unreadable: Sequence[Path]
) -> Sequence[Path]:
    """Those that may be of the new side's last run, or a later one. A file's name has its time."""
    if not (unreadable and new) or new[-1].run_id in {each.run_id for each in base}:
        return unreadable
    began = _TIME.match(new[-1].run_id or "")
    return [
        path
        for path in unreadable
        if path.is_dir() or (_TIME.match(path.name) and (not began or path.name >= began[0]))
    ]


def _by_request(results: Sequence[Result]) -> dict[Case, list[Result]]:
    # A run that was resumed after an edit holds a case twice, and the later series stands.
    in_time = sorted(results, key=lambda result: result.created or "")
    latest = {_in_run(result): revision_key(result) for result in in_time}
    grouped: dict[Case, list[Result]] = defaultdict(list)
    for result in results:
        if revision_key(result) == latest[_in_run(result)]:
            grouped[request_key(result)].append(result)
    return grouped


def _in_run(result: Result) -> object:
    return result.run_id, lasting_case(result.records[-1])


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
        notes=_notes(a, b, base[-1], new[-1]),
    )
    if mixed := unit_change(a, b):
        return _withheld(replace(found, ratio=None), mixed)
    if changes := dict.fromkeys(c for x, y in _neighbours(a, b) for c in work_changes(x, y)):
        # Two versions of a built-in model have no ratio that means anything.
        is_built_in = not (is_own(found.case.model) or found.case.command)
        is_redefined = is_built_in and a[0].workload != b[-1].workload
        found = replace(found, ratio=None) if is_redefined else found
        return _withheld(found, f"the work differs: {'; '.join(changes)}")
    if (
        code_change(a[-1], b[-1])
        and found.verdict != "slower"
        and not all(map(knows_its_inputs, (*a, *b)))
    ):
        lacking = "an older record lacks its batch shapes or data. Measure that side again"
        return _withheld(found, f"the code changed, and {lacking}")
    if not any_hardware and any(hardware_key(each) != hardware_key(a[0]) for each in (*a, *b)):
        reason = "the hardware differs; --any-hardware compares it all the same"
        return _withheld(found, reason)
    if any(stall_warnings(record.windows) for record in (*a, *b)):
        below, above = (list(map(_without_stalls, side)) for side in units)
        if verdict(estimate_ratio(above, below), threshold) != found.verdict:
            return _withheld(found, "a repeat stalled, which changes the verdict. Measure it again")
    if count < 2:
        return replace(found, reason="one repeat gives no interval")
    if found.verdict == "inconclusive":
        return replace(found, observations_needed=observations_needed(ratio, count, threshold))
    return found


def _neighbours(a: Sequence[Record], b: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Each record with the other side's last, as (base, new)."""
    yield from ((each, b[-1]) for each in a)
    yield from ((a[-1], each) for each in b)


def _notes(a: Sequence[Record], b: Sequence[Record], base: Result, new: Result) -> tuple[str, ...]:
    notes = [code_change(a[-1], b[-1])]
    notes += [
        f"the {side} side's runs are of different code"
        for side, records in (("base", a), ("new", b))
        if any(code_change(each, records[-1]) for each in records)
    ]
    if a[-1].id == b[-1].id:
        notes.append("both sides are the same records")
    notes += [f"base: {warning}" for warning in base.warnings if warning not in new.warnings]
    return (*filter(None, notes), *(f"new: {warning}" for warning in new.warnings))


def _withheld(found: Comparison, reason: str) -> Comparison:
    return replace(found, verdict="inconclusive", reason=reason, observations_needed=None)


def _without_stalls(windows: Sequence[Window]) -> list[Window]:
    return [
        replace(each, seconds=max(each.seconds - each.stalled_seconds, 1e-6)) for each in windows
    ]


def _units(results: list[Result]) -> list[Sequence[Window]]:
    if len(results) >= _RUNS_AS_UNITS:
        return [[w for record in measured_records(r) for w in record.windows] for r in results]
    return [record.windows for result in results for record in measured_records(result)]


def _missing(result: Result, side: str) -> Comparison:
    reason = f"the {side} side is {result.status}: {result.reason}"
    return Comparison(case=result.case, ratio=None, verdict="missing", reason=reason)
