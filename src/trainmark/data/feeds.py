"""The forms in which batches reach a backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from trainmark.errors import InputError

Array = npt.NDArray[Any]
# From an image (a Pillow one), a box within it and a height and width, to bytes of that size.
Resize = Callable[[Any, tuple[int, int, int, int], tuple[int, int]], Array]

# Batches that each of a loader's workers keeps ready.
PREFETCH = 2


class Batch(NamedTuple):
    """Float32 images (samples x height x width x channels) or int64 token ids, and int64 labels."""

    inputs: Array
    labels: Array


@dataclass(frozen=True)
class Resident:
    """Placed on the device once, and trained on in rotation."""

    batches: Sequence[Any]


@dataclass(frozen=True)
class Stream:
    """Endless batches. Each call of `open` starts again from the first."""

    open: Callable[[], Iterator[Any]]


@dataclass(frozen=True, kw_only=True)
class Loader:
    """Images for the framework's own loader to decode in parallel.

    `load(step, resize)` gives that step's images as bytes, their labels, and a fault for
    `raise_fault`: loaders garble exceptions, so one travels as data. The device then computes
    `images * scale + shift`.
    """

    load: Callable[[int, Resize | None], tuple[Array, Array, Array]]
    shape: tuple[int, ...]
    scale: Array
    shift: Array
    workers: int


Feed = Resident | Stream | Loader


def as_fault(message: str) -> Array:
    # Never empty, as some loaders cannot carry an empty array.
    return np.frombuffer(message.encode(errors="backslashreplace") + b"\n", np.uint8).copy()


def raise_fault(fault: Array) -> None:
    if len(fault) > 1:
        raise InputError(fault.tobytes().decode().strip())


def map_leaves(function: Callable[[Any], Any], batch: Any) -> Any:
    """For a user's batch, which may nest arrays in tuples, lists and dictionaries."""
    if isinstance(batch, Mapping):
        return {key: map_leaves(function, value) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        items = [map_leaves(function, item) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    return function(batch) if hasattr(batch, "shape") else batch


def count_samples(batch: Any) -> int:
    """The length of the batch's first array, or 0 if it has none."""
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        return next(filter(None, map(count_samples, batch)), 0)
    shape: Sequence[int] = getattr(batch, "shape", ())
    return int(shape[0]) if len(shape) else 0
