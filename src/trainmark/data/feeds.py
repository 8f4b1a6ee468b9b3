"""The forms in which batches reach a backend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from trainmark.data.batches import is_array, shape_of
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


def count_samples(batch: Any) -> int:
    """The rows of the inputs. It is only a stand-in for a user's batch, which its job counts."""
    while isinstance(batch, list | tuple) and batch:
        batch = batch[0]
    shape = shape_of(batch) if is_array(batch) else ()
    return (shape[0] if shape else None) or 1
