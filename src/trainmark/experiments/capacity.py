"""The search for the largest batch that fits in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trainmark.errors import InputError
from trainmark.experiments.trials import Trial

# The search ends when a batch that fits and one that does not are this close.
_CLOSE_ENOUGH = 1.02
_GROWTH, _MOST_GROWTH = 2, 8
# A straight line through the peaks seen so far is a good guess, so aim just to either side of it.
_AIM = 1.04


@dataclass(frozen=True)
class Capacity:
    # The largest batch that was seen to fit, and the smallest that ran out of memory.
    fits: int
    too_large: int | None
    # Why the search ended early, where it did.
    reason: str | None
    probes: tuple[Trial, ...]


def find_capacity(
    known: Trial, probe: Callable[[int], Trial | None], memory_bytes: int | None
) -> Capacity:
    """`known` is a trial that fitted. `probe` gives None when there is no time for that batch."""
    fitting, probes = [known], []
    too_large = reason = None
    while batch := _next_batch(fitting, too_large, memory_bytes):
        try:
            trial = probe(batch)
        except InputError as error:
            reason = str(error).rstrip(".")
            break
        probes += [trial] if trial else []
        if trial is None or trial.status == "timeout":
            reason = "the --budget ended first"
            break
        if trial.status == "oom":
            too_large = batch
        elif trial.status == "ok":
            fitting.append(trial)
        else:
            reason = f"batch {batch} is {trial.status}, and not for want of memory: {trial.reason}"
            break
    return Capacity(fitting[-1].case.batch_size, too_large, reason, tuple(probes))


def _next_batch(
    fitting: Sequence[Trial], too_large: int | None, memory_bytes: int | None
) -> int | None:
    fits, guess = fitting[-1].case.batch_size, _where_memory_ends(fitting, memory_bytes)
    if too_large is None:
        aim = min(guess * _AIM, _MOST_GROWTH * fits) if guess else _GROWTH * fits
        return math.ceil(max(aim, fits * _AIM**2))
    if too_large <= max(fits + 1, fits * _CLOSE_ENOUGH):
        return None
    middle = max(fits + 1, math.isqrt(fits * too_large))
    return int(guess / _AIM) if guess and middle < guess / _AIM < too_large / _AIM else middle


def _where_memory_ends(fitting: Sequence[Trial], memory_bytes: int | None) -> float | None:
    if len(fitting) < 2 or not memory_bytes:
        return None
    small, large = fitting[-2:]
    growth = (large.peak_memory_bytes or 0) - (small.peak_memory_bytes or 0)
    if growth <= 0:
        return None
    per_sample = growth / (large.case.batch_size - small.case.batch_size)
    return large.case.batch_size + (memory_bytes - (large.peak_memory_bytes or 0)) / per_sample
