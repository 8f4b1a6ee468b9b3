"""Seeded random batches for any task."""

import itertools
from collections.abc import Iterator

import numpy as np

from trainmark.case import PADDING
from trainmark.data.dataset import Dataset
from trainmark.data.feeds import Array, Batch
from trainmark.data.order import SYNTHETIC_STREAM, bucket_edges


def batch_lengths(dataset: Dataset) -> list[int]:
    """The last axis of each shape that a batch can have."""
    varies = dataset.task in ("sentiment", "translation")
    return bucket_edges(dataset.input_shape[-1]) if varies else [dataset.input_shape[-1]]


def synthetic_batches(
    dataset: Dataset, batch_size: int, seed: int, lengths: list[int]
) -> Iterator[Batch]:
    """Goes round `lengths`. Rows that vary fill over half of theirs."""
    random = np.random.default_rng([seed, SYNTHETIC_STREAM])

    def padded_words(length: int) -> Array:
        words = random.integers(dataset.words or dataset.classes, size=(batch_size, length))
        real = random.integers(length // 2 + 1, length + 1, size=(batch_size, 1))
        return np.where(np.arange(length) < real, words, PADDING)

    for length in itertools.cycle(lengths):
        match dataset.task:
            case "images":
                images = random.standard_normal((batch_size, *dataset.input_shape), np.float32)
                yield Batch(images, random.integers(dataset.classes, size=batch_size))
            case "next-word":
                text = random.integers(dataset.classes, size=(batch_size, length + 1))
                yield Batch(text[:, :-1].copy(), text[:, 1:].copy())
            case "sentiment":
                yield Batch(padded_words(length), random.integers(dataset.classes, size=batch_size))
            case "translation":
                source, target = padded_words(length), padded_words(length)
                following = random.integers(dataset.classes, size=target.shape)
                labels = np.where(target == PADDING, PADDING, following)
                yield Batch(np.stack([source, target], axis=1), labels)
