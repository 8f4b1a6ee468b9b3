"""A first look at a native model's batches, which gives its cases their batch size."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from trainmark.backends.catalog import is_time_major, seed_libraries
from trainmark.data.batch_layout import Layout
from trainmark.data.sample_count import SampleCounter, first_rows, first_sequences
from trainmark.errors import InputError
from trainmark.models.own import Native
from trainmark.worker.own_loader import ExhaustedError
from trainmark.worker.tally import SAMPLES_KEY, Tally

# A loader is read until so many batches in a row have had one size, or else up to these limits.
_ALIKE, _MOST_BATCHES, _MOST_SECONDS = 4, 256, 20.0


def own_batch_size(native: Native) -> tuple[int, bool]:
    """For a function that takes none. Also whether the model's layers are time-major."""
    seed_libraries()
    counter = SampleCounter()
    tally = Tally(native, counter)
    sequences = first_sequences(tally.first_work.layout) if native.samples is None else None
    if sequences and sequences.shape[1] not in (None, sequences.shape[0]):
        assert sequences.shape[1]
        counter.time_major = is_time_major(native, tally.first, sequences.shape[1])
    sizes, is_whole = _sizes(tally)
    # Shuffling that no seed reaches must not make each run another case.
    return max(sizes) if is_whole else 1 << (max(sizes) - 1).bit_length(), counter.time_major


def check_batch_size(name: str, native: Native, size: int, call: Callable[[int], Any]) -> bool:
    """That a function which was given `size` has heeded it. `call` gives it another.

    Returns whether the model's layers are time-major.
    """
    tally = Tally(native, SampleCounter(size))
    work, rows = tally.first_work, first_rows(tally.first_work.layout)
    if native.samples is not None or rows == size or tally.counter.adds_up:
        return False
    if work.samples != size:
        # One that varies may take it as a limit, or as a number of tokens.
        if len(set(_sizes(tally)[0])) == 1:
            raise InputError(unheeded(name, size, work.samples))
        return False
    if not (tally.doubt and any(part.shape[1:2] == (size,) for part in work.layout)):
        return False
    # The second axis may have that length by chance.
    if _layout(call, size // 2 or 2) == work.layout:
        raise InputError(unheeded(name, size, rows))
    return is_time_major(native, tally.first, size)


def unheeded(name: str, size: int, rows: int) -> str:
    return (
        f"{name} was given a batch size of {size}, but its batch's first array has {rows} rows. "
        f"{SAMPLES_KEY}, if those are not its samples."
    )


def _layout(call: Callable[[int], Any], size: int) -> Layout | None:
    try:
        return Tally(call(size), SampleCounter(size)).first_work.layout
    except Exception:  # It does not take that size, and so does not ignore it.
        return None


def _sizes(tally: Tally) -> tuple[list[int], bool]:
    """Of the first batches, and whether the largest that there is must be among them."""
    sizes: list[int] = []
    deadline = time.monotonic() + _MOST_SECONDS
    try:
        for _ in itertools.islice(tally.batches() if tally.loader else [None], _MOST_BATCHES):
            sizes += (work.samples for work in tally.take(1))
            if not tally.loader or len(tally.loader.starts) > 1 or sizes == sizes[:1] * _ALIKE:
                return sizes, True
            if time.monotonic() > deadline:
                break
    except ExhaustedError:
        return sizes, True
    # Two sizes are those of full batches and of an epoch's last.
    return sizes, len(set(sizes)) <= 2
