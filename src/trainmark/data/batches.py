"""Seeded batches, the same and in the same order for every framework."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from trainmark.data.dataset import Dataset
from trainmark.data.formats import Samples

# Keeps these random streams apart from the weights', which use the bare seed.
_SYNTHETIC_STREAM, _ORDER_STREAM = 1, 2


class Batch(NamedTuple):
    """Contiguous float32 images (samples x height x width x channels), and int32 labels."""

    inputs: npt.NDArray[Any]
    labels: npt.NDArray[Any]


@dataclass(frozen=True)
class Stream:
    """Endless batches. Each call of `open` starts again from the first."""

    open: Callable[[], Iterator[Batch]]


# A lone batch is placed on the device once and trained on at every step.
Feed = Batch | Stream


def synthetic_batches(dataset: Dataset, batch_size: int, seed: int) -> Iterator[Batch]:
    random = np.random.default_rng([seed, _SYNTHETIC_STREAM])
    while True:
        inputs = random.standard_normal((batch_size, *dataset.input_shape), dtype=np.float32)
        yield Batch(inputs, random.integers(dataset.classes, size=batch_size, dtype=np.int32))


def steps_per_epoch(epoch_size: int, batch_size: int) -> int:
    """A short last batch is left out: its new shape would put a compilation in a timed window."""
    return epoch_size // batch_size


def training_batches(
    samples: Samples, batch_size: int, seed: int, epoch_size: int, shuffle_buffer: int | None
) -> Iterator[Batch]:
    for epoch in itertools.count():
        random = np.random.default_rng([seed, _ORDER_STREAM, epoch])
        order = shuffled_order(len(samples.labels), shuffle_buffer, random)
        for step in range(steps_per_epoch(epoch_size, batch_size)):
            chosen = order[step * batch_size : (step + 1) * batch_size]
            yield Batch(normalise(samples.images[chosen]), samples.labels[chosen])


def shuffled_order(count: int, buffer: int | None, random: np.random.Generator) -> npt.NDArray[Any]:
    """A permutation in which, given a buffer, no sample moves as far as the buffer's length."""
    if buffer is None or buffer >= count:
        return random.permutation(count)
    return np.argsort(np.arange(count) + random.uniform(0, buffer, count), kind="stable")


def evaluation_batches(samples: Samples, batch_size: int) -> Iterator[Batch]:
    """Every sample once. The last inputs are padded to a whole batch, and its labels are not."""
    for start in range(0, len(samples.labels), batch_size):
        images = samples.images[start : start + batch_size]
        padding = [(0, batch_size - len(images)), (0, 0), (0, 0), (0, 0)]
        yield Batch(normalise(np.pad(images, padding)), samples.labels[start : start + batch_size])


def normalise(images: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Bytes to the range -1 to 1."""
    inputs = images.astype(np.float32)
    inputs *= np.float32(1 / 127.5)
    inputs -= np.float32(1)
    return inputs
