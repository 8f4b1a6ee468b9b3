"""Seeded random batches for any task."""

import itertools
from collections.abc import Iterator

import numpy as np

from trainmark.data.dataset import Dataset
from trainmark.data.feeds import Array, Batch
from trainmark.data.order import SYNTHETIC_STREAM, bucket_edges
from trainmark.schema.case import PADDING


def batch_lengths(dataset: Dataset) -> list[int]:
    """The last axis of each shape that a batch can have."""
    varies = dataset.task in ("sentiment", "translation")
    return bucket_edges(dataset.input_shape[-1]) if varies else [dataset.input_shape[-1]]


def synthetic_batches(
    dataset: Dataset, batch_size: int, seed: int, lengths: list[int], replica: int = 0
) -> Iterator[Batch]:
    """Goes round `lengths`. Each row has its own seed, so replicas share out one global batch."""
    for number, length in enumerate(itertools.cycle(lengths)):
        rows = (
            _sample(dataset, length, np.random.default_rng([seed, SYNTHETIC_STREAM, number, row]))
            for row in range(replica * batch_size, (replica + 1) * batch_size)
        )
        first = next(rows)
        batch = Batch(*(np.empty((batch_size, *part.shape), part.dtype) for part in first))
        for place, row in enumerate(itertools.chain([first], rows)):
            batch.inputs[place], batch.labels[place] = row
        yield batch


def _sample(dataset: Dataset, length: int, random: np.random.Generator) -> tuple[Array, Array]:
    """A row that varies fills over half of its length."""

    def padded_tokens() -> Array:
        tokens = random.integers(dataset.words or dataset.classes, size=length)
        real = random.integers(length // 2 + 1, length + 1)
        return np.where(np.arange(length) < real, tokens, PADDING)

    label = np.asarray(random.integers(dataset.classes))
    match dataset.task:
        case "images":
            return random.standard_normal(dataset.input_shape, np.float32), label
        case "next-word":
            text = random.integers(dataset.classes, size=length + 1)
            return text[:-1], text[1:]
        case "sentiment":
            return padded_tokens(), label
        case "translation":
            source, target = padded_tokens(), padded_tokens()
            following = random.integers(dataset.classes, size=length)
            return np.stack([source, target]), np.where(target == PADDING, PADDING, following)
