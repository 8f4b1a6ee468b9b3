"""The lasting changes of a history's rate, each with what differed at that point."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from trainmark.results.history import History, usual_error
from trainmark.results.plain import plain
from trainmark.results.rounds import log_rate
from trainmark.results.statistics import Estimate
from trainmark.results.summary import Summary
from trainmark.schema.case import Case

if TYPE_CHECKING:
    from trainmark.results.change_points import Step

_HOST, _LABEL = "the host", "the label"
_AS_BEFORE = 0.03


@dataclass(frozen=True)
class Difference:
    name: str
    # None where it was not set.
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class Change:
    # Without `steps` and `warmup`, which a history looks past.
    case: Case
    phase: str | None
    revision: str | None
    track: str | None
    machine: str | None
    verdict: Literal["slower", "faster"]
    # The rate from then on, over the rate before.
    ratio: Estimate
    before: float
    after: float
    unit: str
    # Of the first result at the new rate. Noise may put that anywhere from `earliest` to `latest`.
    run_id: str
    created: str
    earliest: str
    latest: str
    # Of the last result that is surely at the old rate.
    previous: str
    # When the rate came back to `before`. None while this change stands.
    until: str | None
    # The level at which its history ends.
    now: float
    # From the last result that is surely before it, to the first that is surely after.
    differences: tuple[Difference, ...]

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = plain(self)
        return found


def by_importance(changes: Iterable[Change]) -> list[Change]:
    """Those that still stand come first, and of them the slowdowns. Then the newest."""
    newest = sorted(changes, key=lambda each: (each.created[:10], -each.ratio.value), reverse=True)
    return sorted(newest, key=lambda each: (bool(each.until), each.verdict != "slower"))


def changes_of(history: History) -> list[Change]:
    """Oldest first."""
    if len(rounds := history.rounds) < 3:
        return []
    # It needs NumPy, whose import `show` of one run can do without.
    from trainmark.results.change_points import find_steps

    values, error = list(map(log_rate, rounds)), usual_error(rounds)
    # Most histories are flat, and the facts cost more than the search.
    if not (unhinted := find_steps(values, error)):
        return []
    facts = _telling_facts(rounds)
    steps = find_steps(values, error, _hints(facts)) or unhinted
    return [_change(history, steps[number:], facts) for number in range(len(steps))]


def latest_drop(history: History) -> float | None:
    """The fraction by which its last round alone fell, if that is more than noise."""
    if len(history.rounds) < 2:
        return None
    from trainmark.results.change_points import last_drop

    return last_drop(list(map(log_rate, history.rounds)), usual_error(history.rounds))


def _change(history: History, steps: Sequence["Step"], facts: Sequence[dict[str, str]]) -> Change:
    """Of the first of these steps."""
    step, *later = steps
    rounds, first = history.rounds, history.rounds[step.index]
    # The part of it that is left after each later one.
    left = ((each, math.log(each.after / step.before)) for each in later)
    sign = math.copysign(1, step.ratio.value - 1)
    end = next((each for each, rest in left if sign * rest < _AS_BEFORE), None)
    return Change(
        case=history.case.case,
        phase=history.case.phase,
        revision=history.case.revision,
        track=history.case.track,
        machine=history.machine.name if history.machine else None,
        verdict="slower" if step.ratio.value < 1 else "faster",
        ratio=step.ratio,
        before=step.before,
        after=step.after,
        unit=str(first.unit),
        run_id=first.run_id,
        created=_when(first),
        earliest=_when(rounds[step.earliest]),
        latest=_when(rounds[step.latest]),
        previous=_when(rounds[step.earliest - 1]),
        until=_when(rounds[end.index]) if end else None,
        now=steps[-1].after,
        differences=differences_of(facts[step.earliest - 1], facts[step.latest]),
    )


def differences_of(before: dict[str, str], after: dict[str, str]) -> tuple[Difference, ...]:
    pairs = {name: (before.get(name), after.get(name)) for name in (*before, *after)}
    return tuple(Difference(name, a, b) for name, (a, b) in pairs.items() if a != b)


def work_differences(old: History, new: History) -> list[Difference]:
    """What only one of them recorded is no difference."""
    return [each for each in differences_of(old.work, new.work) if each.before and each.after]


def _telling_facts(rounds: Sequence[Summary]) -> list[dict[str, str]]:
    """A host's name or a label that is new most of the time explains nothing."""
    facts = [dict(each.facts) for each in rounds]
    named: dict[str, list[str | None]] = {
        _HOST: [", ".join(each.hosts) for each in rounds],
        _LABEL: [each.label for each in rounds],
    }
    for name, values in named.items():
        if sum(a != b for a, b in itertools.pairwise(values)) <= max(1, len(values) // 5):
            for known, value in zip(facts, values, strict=True):
                known.update({name: value} if value else {})
    return facts


def _hints(facts: Sequence[dict[str, str]]) -> list[float]:
    """The rarer a fact's changes, the likelier that a step nearby came with one."""
    changed = [differences_of(a, b) if a != b else () for a, b in itertools.pairwise(facts)]
    counts = Counter(each.name for names in changed for each in names)
    rarest = [min((counts[each.name] for each in names), default=len(changed)) for names in changed]
    return [1.0, *(len(changed) / count for count in rarest)]


def _when(result: Summary) -> str:
    return result.moment.isoformat()
