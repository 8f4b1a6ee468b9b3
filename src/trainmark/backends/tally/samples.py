"""How many samples a step trained on.

There are two witnesses. The calls that gradients reached say what was trained on and when, but a
model may see one sample twice. The loader says what a sample is, but it may run ahead of the steps.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from trainmark.backends.tally.events import Call, Fetch
from trainmark.data.batch_layout import Layout
from trainmark.data.sample_count import SampleCounter

_MOST_AHEAD = 256


class UncountableError(Exception):
    """Says why."""


class _Batch(NamedTuple):
    samples: int | None
    layout: Layout


class _Habit(NamedTuple):
    """Of the steps that make the same calls."""

    batches: int
    # For each row of the first call.
    samples: Fraction | None


class SampleTally:
    """Takes the steps in their order."""

    def __init__(self) -> None:
        self._ahead: deque[_Batch] = deque(maxlen=_MOST_AHEAD)
        self._counter = SampleCounter()
        self._latest: dict[tuple[int, ...], _Habit] = {}
        self._habits: dict[tuple[int, ...], _Habit] = {}
        # Of each module, how many rows it last took for one sample.
        self._views: dict[int, int] = {}

    def count(self, calls: Sequence[Call], fetches: Sequence[Fetch]) -> tuple[int, list[Call]]:
        """With the calls that had each batch once, if there are such."""
        entries = [call for call in calls if call.is_entry and call.backward]
        fetches = _without_whole_passes(fetches, len(entries))
        fresh = [
            _Batch(f.stream.samples(f.batch, f.items), f.batch)
            for f in fetches
            if f.batch is not None
        ]
        self._ahead += fresh
        micro = self._micro_batches(entries)
        rows = [self._rows(call) or 0 for call in micro]
        pattern = tuple(call.module for call in entries)
        habit = self._habits.get(pattern)
        views = self._views.get(pattern[0], 1) if micro else 1
        if micro and not habit:
            # An epoch's last step may be shorter, and its batches were fetched ahead.
            is_unusual = not fresh or pattern not in self._latest
            is_multiple = views > 1 and not any(n % views for n in rows)
            if is_unusual and is_multiple and self._take_matching([n // views for n in rows]):
                return sum(rows) // views, micro
            is_matched = self._take_matching(rows) or self._take_matching([sum(rows)])
            if is_matched or not fresh:
                return sum(rows), micro
        first = self._rows(entries[0]) if entries else None
        wanted = habit.batches if habit else self._batches_used(entries, rows, fetches)
        if not 0 < wanted <= len(self._ahead):
            # As when `itertools.cycle` replays the batches.
            if habit and habit.samples and first:
                return round(habit.samples * first), []
            raise UncountableError(_without_loader(entries))
        due = [self._ahead.popleft() for _ in range(wanted)]
        if micro:
            samples = _reconciled(due, entries, sum(rows), views)
            self._views[pattern[0]] = 1 if sum(rows) % samples else sum(rows) // samples
        else:
            samples = _of_loader(due, entries)
        if entries and (not micro or samples < sum(rows)):
            batches = min(len(fresh), len(due))
            self._learn(pattern, _Habit(batches, Fraction(samples, first) if first else None))
        if samples == sum(rows):
            return samples, micro
        return samples, entries if len(entries) == len(due) and len(set(pattern)) == 1 else []

    def _batches_used(
        self, entries: Sequence[Call], rows: Sequence[int], fetches: Sequence[Fetch]
    ) -> int:
        """As many as were fetched, unless the calls show that the loader is running ahead."""
        streams = [fetch.stream for fetch in fetches if fetch.batch is not None]
        passes = {call.backward for call in entries}
        is_one_model = len({call.module for call in entries}) == 1 and len(passes) == len(entries)
        if not is_one_model or len(set(streams)) > 1:
            return len(streams)
        loaded = list(itertools.accumulate(batch.samples or 0 for batch in self._ahead))
        # Split, or else joined. Two views of one batch have as many rows as two batches.
        is_as_loaded = self._ahead and _is_passed_on(self._ahead[0], entries[:1])
        regrouped = (*loaded[: len(entries)], *loaded[2 * len(entries) :])
        if sum(rows) in regrouped and not is_as_loaded:
            return loaded.index(sum(rows)) + 1
        return min(len(entries), len(self._ahead))

    def _micro_batches(self, entries: Sequence[Call]) -> list[Call]:
        """Empty unless one module had each batch once, with a backward pass for each."""
        if len({call.module for call in entries}) != 1 or not all(map(self._rows, entries)):
            return []
        if len({call.backward for call in entries}) < len(entries):
            return []
        if entries[1:] and any(call.is_probe for call in entries):
            return []
        # An optimizer that tries other weights goes over the same batch again.
        found = [call for call in entries if call.weights_version == entries[0].weights_version]
        sources = {call.source for call in found}
        return found if all(call.source in sources for call in entries) else []

    def _rows(self, call: Call) -> int | None:
        count = self._counter.count(call.inputs)
        return None if call.is_doubtful or count.doubt else count.samples or None

    def _take_matching(self, rows: Sequence[int]) -> bool:
        left = list(self._ahead)
        for size in rows:
            match = next((batch for batch in left if batch.samples == size), None)
            if match is None:
                return False
            left.remove(match)
        self._ahead = deque(left, _MOST_AHEAD)
        return True

    def _learn(self, pattern: tuple[int, ...], seen: _Habit) -> None:
        """A loader that reads ahead gives one batch more in an epoch's first step."""
        if seen.batches and self._latest.get(pattern) == seen:
            self._habits[pattern] = seen
        self._latest[pattern] = seen


def _without_whole_passes(fetches: Sequence[Fetch], entries: int) -> list[Fetch]:
    """Over another loader, before the step's own batch: for statistics, or an unseen evaluation."""
    runs = [list(run) for _, run in itertools.groupby(fetches, lambda fetch: fetch.stream)]
    last = max((n for n, run in enumerate(runs) if any(f.batch for f in run)), default=0)
    passes = [
        run
        for run in runs[:last]
        if run[0].batch is None is run[-1].batch and not run[0].in_background
        if len(run[1:-1]) > entries
    ]
    return [fetch for run in runs if run not in passes for fetch in run]


def _reconciled(due: Sequence[_Batch], entries: Sequence[Call], rows: int, views: int) -> int:
    if any(batch.samples is None for batch in due):
        return rows
    loaded = sum(batch.samples or 0 for batch in due)
    first, given = due[0], entries[0].inputs[0].shape
    is_time_major = len(given) > 1 and given[1] == first.samples != given[0]
    # As the loader gave it, or transposed.
    if is_time_major and any(given[0] in part.shape[:2] for part in first.layout):
        return loaded
    if rows <= loaded:
        return rows
    # Several views of each sample, or several passes over it. A lone item may itself be a batch.
    if rows % loaded == 0 and (loaded > len(due) or given[0] in (1, views)):
        return loaded
    raise UncountableError(f"its loader gave {loaded} samples, and its model took {rows} rows")


def _of_loader(due: Sequence[_Batch], entries: Sequence[Call]) -> int:
    sizes = [batch.samples for batch in due if batch.samples]
    if len(sizes) < len(due):
        raise UncountableError("its loader's batches do not show how many samples they hold")
    if not entries:
        return sum(sizes)
    sides = [{side for part in call.inputs for side in part.shape[:2] if side} for call in entries]
    every = set().union(*sides)
    is_related = any(
        side == sum(sizes) or side == size or (min(side, size) > 1 and _divides(side, size))
        for side in every
        for size in sizes
    )
    # A collated batch may be packed into one row, or into one large graph.
    if not (is_related or _is_passed_on(due[0], entries)):
        raise UncountableError("its model's inputs do not match its loader's batches")
    return sum(sizes)


def _is_passed_on(batch: _Batch, entries: Sequence[Call]) -> bool:
    shapes = [part.shape for part in batch.layout]
    return any(call.inputs[0].shape in shapes for call in entries if call.inputs)


def _divides(a: int, b: int) -> bool:
    return max(a, b) % min(a, b) == 0


def _without_loader(entries: Sequence[Call]) -> str:
    if not entries:
        return "neither a loader's batch nor a call of its model was seen"
    if len(entries) > 1:
        return "its step makes several passes, and no loader says whether they share a batch"
    return "it has no loader, and its model's inputs do not show which axis counts the samples"
