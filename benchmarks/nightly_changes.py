"""How well change points are found in simulated histories of 100 nights with 3% noise."""

import random
from collections.abc import Callable, Sequence
from functools import partial

from runner.rows import Form, Row
from targets import Figure, Target, share_of_tries

from trainmark.results.changes import Change
from trainmark.results.identity import SameCase
from trainmark.results.overview import Overview
from trainmark.results.summary import Summary
from trainmark.schema.case import Case

NIGHTS, NOISE, FLAT_CASES, DAY = 100, 0.03, 12, 24 * 3600
# A step comes after at least a week, and leaves a week to see it in.
STEP_NIGHTS = range(7, NIGHTS - 7)
OFTEN, RARELY = Target(least=95), Target(most=5)
_CASE = Case(
    model="lenet", framework="torch", batch_size=1, global_batch_size=1, threads=1,
    optimizer="sgd", lr=0.1,
)  # fmt: skip

Trial = Callable[[random.Random], bool]


def rows(form: Form) -> list[Row]:
    tries = form.count(2000, 10_000)
    return [Row("changes", f"{tries} simulated histories or reports each", partial(shares, tries))]


def shares(tries: int) -> list[Figure]:
    return [
        share_of_tries(name, hits(trial, tries), tries, target)
        for name, (trial, target) in TRIALS.items()
    ]


def hits(trial: Trial, tries: int) -> int:
    rng = random.Random(0)
    return sum(trial(rng) for _ in range(tries))


def is_reported_soon(size: float, rng: random.Random) -> bool:
    """By the report of the third night at the new rate."""
    start = rng.choice(STEP_NIGHTS)
    found = _changes(rng, [1.0] * start + [size] * 3)
    return any(_is_at(each, start, size) for each in found)


def is_placed(size: float, rng: random.Random) -> bool:
    start = rng.choice(STEP_NIGHTS)
    found = _changes(rng, [1.0] * start + [size] * (NIGHTS - start))
    return len(found) == 1 and _is_at(found[0], start, size)


def is_covered(size: float, rng: random.Random) -> bool:
    start = rng.choice(STEP_NIGHTS)
    found = _changes(rng, [1.0] * start + [size] * (NIGHTS - start))
    return any((each.ratio.low or 0) <= size <= (each.ratio.high or 0) for each in found)


def raises_an_alarm(rng: random.Random) -> bool:
    return any(_changes(rng, [1.0] * NIGHTS) for _ in range(FLAT_CASES))


def takes_a_bad_night_for_a_change(rng: random.Random) -> bool:
    """Half the time it is one of the first or last two, where it is hardest to tell."""
    levels = [1.0] * NIGHTS
    levels[rng.choice([rng.randrange(NIGHTS), rng.randrange(-2, 2)])] = rng.uniform(0.3, 0.95)
    return bool(_changes(rng, levels))


TRIALS: dict[str, tuple[Trial, Target]] = {
    "15% slower, reported within 3 nights": (partial(is_reported_soon, 0.85), OFTEN),
    "15% faster, reported within 3 nights": (partial(is_reported_soon, 1.15), OFTEN),
    "10% slower, placed within 2 nights": (partial(is_placed, 0.9), OFTEN),
    "10% faster, placed within 2 nights": (partial(is_placed, 1.1), OFTEN),
    "10% slower, within its interval": (partial(is_covered, 0.9), Target(least=93)),
    "12 flat cases, any alarm": (raises_an_alarm, RARELY),
    "one bad night, taken for a change": (takes_a_bad_night_for_a_change, RARELY),
}


def _is_at(change: Change, night: int, size: float) -> bool:
    return abs(int(change.run_id) - night) <= 2 and (change.verdict == "slower") == (size < 1)


def _changes(rng: random.Random, levels: Sequence[float]) -> list[Change]:
    """No version or commit hints at the night."""
    case = SameCase(_CASE)
    summaries = [
        Summary(
            id=str(night), run_id=str(night), time=night * DAY, label=None, case=case,
            hosts=("host",), machine=None, status="ok", reason=None,
            rate=level * rng.gauss(1, NOISE), low=None, high=None, unit="samples/s", error=0,
            work=(), facts=(), is_explained=False, is_scored=False, has_verdict=False,
        )
        for night, level in enumerate(levels)
    ]  # fmt: skip
    return Overview(summaries).changes
