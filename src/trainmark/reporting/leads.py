"""In words: which case or machine is faster, by how much, and whether that is more than noise."""

from collections.abc import Sequence

from trainmark.reporting import formatting
from trainmark.reporting.names import case_names, machine_names, observed_places
from trainmark.results.identity import portable_case
from trainmark.results.machine import Machine
from trainmark.results.ranking import is_level
from trainmark.results.result import Result
from trainmark.results.standings import Entry, lead
from trainmark.results.statistics import Estimate
from trainmark.results.summary import Summary
from trainmark.results.verdicts import observations_needed, verdict

# The least difference that matters, as in `ab` and `compare` by default.
THRESHOLD = 0.05
_MOST_MACHINES = 5


def by_machine(entries: Sequence[Entry]) -> dict[Machine | None, list[Entry]]:
    """Those that are ranked, the fastest first. `health` has its own verdict."""
    grouped: dict[Machine | None, list[Entry]] = {}
    for each in entries:
        if each.is_typical and not each.summary.case.phase:
            grouped.setdefault(each.machine, []).append(each)
    return grouped


def ranking_text(ranked: Sequence[Entry]) -> str:
    """Of one workload on one machine."""
    names, best = case_names(observed_places(ranked)), ranked[0]
    rate = f"{formatting.number(best.rate)} {best.summary.unit}"
    if len(ranked) == 1:
        hosts = len(best.history.latest)
        where = f", and has run on {hosts:,} hosts of equal hardware" * (hosts > 1)
        return " ".join([f"{names[0]} trains {rate}{where}.", *warning_text(names[0], best.result)])
    found = lead(best.result, ranked[1].result)
    sentences = [
        f"{names[0]} is fastest at {rate}, {_margin(found, names[1])}.",
        noise_text(found, best.result, ranked[1].result),
        *dates_text(best.summary, ranked[1].summary),
        *warning_text(names[0], best.result),
        *warning_text(names[1], ranked[1].result),
    ]
    return " ".join(sentences)


def machines_text(machines: dict[Machine | None, list[Entry]]) -> str:
    """On the case that most of them share. If they share none, each one's fastest stands for it."""
    shared: dict[object, dict[Machine | None, Entry]] = {}
    every = [each for entries in machines.values() for each in entries]
    for each in sorted(every, key=lambda each: each.rate, reverse=True):
        key = portable_case(each.result.case), each.summary.case.revision
        shared.setdefault(key, {}).setdefault(each.machine, each)
    rivals = list(max(shared.values(), key=len).values())
    is_one_case = len(rivals) == len(machines)
    if not is_one_case:
        rivals = [entries[0] for entries in machines.values()]
    hardware = machine_names(machines)
    cases = dict(zip(every, case_names(observed_places(every)), strict=True))
    names = [hardware[r.machine] + f" with {cases[r]}" * (not is_one_case) for r in rivals]
    best, second, *others = rivals
    found = lead(best.result, second.result)
    sentences = [
        f"{names[0]} is the fastest machine{f' for {cases[best]}' * is_one_case}, at "
        f"{formatting.number(best.rate)} {best.summary.unit}, {_margin(found, names[1])}.",
        noise_text(found, best.result, second.result),
        *(
            f"It is {_margin(lead(best.result, each.result), name)}."
            for each, name in zip(others[: _MOST_MACHINES - 2], names[2:], strict=False)
        ),
        *[f"{len(rivals) - _MOST_MACHINES} more are slower still."]
        * (len(rivals) > _MOST_MACHINES),
        *["No case has run on all of them, so each one's fastest stands for it."]
        * (not is_one_case),
        *dates_text(best.summary, second.summary),
        *warning_text(names[0], best.result),
        *warning_text(names[1], second.result),
    ]
    return " ".join(sentences)


def noise_text(found: Estimate, *sides: Result, noun: str = "lead") -> str:
    if found.low is None or found.high is None:
        return "One repeat cannot tell that from noise."
    bounds = f"{found.low:.2f}x to {found.high:.2f}x"
    if not is_level(found):
        return f"The {noun} is beyond noise (95% interval {bounds})."
    if verdict(found, THRESHOLD) == "same":
        return f"They are level: within {THRESHOLD:.0%} of each other (95% interval {bounds})."
    needed = observations_needed(found, min(each.repeats for each in sides), THRESHOLD)
    way_out = f"About {needed} repeats of each would" if needed else "`trainmark ab` may"
    return f"That is too noisy to tell (95% interval {bounds}). {way_out} settle it."


def _margin(found: Estimate, name: str) -> str:
    if found.value >= formatting.MULTIPLE:
        return f"{formatting.number(found.value)} times as fast as {name}"
    return f"{formatting.percent(found.value - 1)} ahead of {name}"


def dates_text(*results: Summary) -> list[str]:
    first, second = (each.date for each in results)
    return [f"They were measured on {first} and {second}."] * (first != second)


def warning_text(name: str, result: Result) -> list[str]:
    """Only the first, since each repeat may have its own. The table has them all."""
    if not result.warnings:
        return []
    first, *others = result.warnings
    count = f"{len(others) + 1:,} warnings, such as" if others else "a warning"
    return [f"{name} has {count}: {first.rstrip('.')}."]
