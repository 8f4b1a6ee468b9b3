"""A checked data set, opened as feeds for training and testing."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from trainmark.case import PADDING, Case
from trainmark.data import arrays, photos
from trainmark.data.dataset import Dataset
from trainmark.data.feeds import Array, Batch, Feed, Resident, Stream
from trainmark.data.image_sets import open_images
from trainmark.data.order import Order
from trainmark.data.synthetic import batch_lengths, synthetic_batches
from trainmark.data.text import Text

# More would fill memory with prefetched batches, and not feed one device any faster.
_MOST_WORKERS = 32


@dataclass(frozen=True)
class Supply:
    train: Feed
    # One batch of each shape, where there are several: warm-up must compile them all.
    shapes: Resident | None = None
    test: Feed | None = None
    test_steps: int = 0


def open_supply(dataset: Dataset, case: Case) -> Supply:
    size = case.batch_size
    if dataset.is_synthetic:
        lengths = batch_lengths(dataset)
        batches = synthetic_batches(dataset, size, case.seed, lengths)
        resident = Resident(list(itertools.islice(batches, len(lengths))))
        return Supply(resident, resident if len(lengths) > 1 else None)
    order = Order(
        samples=dataset.samples("train"),
        batch_size=size,
        seed=case.seed,
        epoch_size=case.epoch_size,
        shuffle_buffer=case.shuffle_buffer,
    )
    test_steps = math.ceil(dataset.samples("test") / size)
    if dataset.task != "images":
        return _text_supply(Text(dataset), order, test_steps)
    if dataset.format in arrays.FORMATS and dataset.input_shape == dataset.stored_shape:
        splits = arrays.load_arrays(dataset)
        train = _stream(order.endless, lambda chosen: _array_batch(splits["train"], chosen, size))
        in_order = _in_batches(np.arange(dataset.samples("test")), size)
        test = _stream(in_order, lambda chosen: _array_batch(splits["test"], chosen, size))
        return Supply(train, None, test, test_steps)
    images, workers = open_images(dataset), min(case.threads, _MOST_WORKERS)
    return Supply(
        photos.training_loader(images["train"], dataset, order, workers),
        None,
        photos.evaluation_loader(images["test"], dataset, size, workers),
        test_steps,
    )


def _text_supply(text: Text, order: Order, test_steps: int) -> Supply:
    buckets, size = text.buckets("train"), order.batch_size
    shapes = None
    if buckets is not None and len(np.unique(buckets)) > 1:
        members = (np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets))
        shapes = Resident([text.batch("train", np.resize(each, size), size) for each in members])
    train = _stream(
        lambda: order.endless(buckets), lambda chosen: text.batch("train", chosen, size)
    )
    test = _stream(
        _in_batches(text.test_order(), size), lambda chosen: text.batch("test", chosen, size)
    )
    return Supply(train, shapes, test, test_steps)


def _in_batches(samples: Array, size: int) -> Callable[[], Iterator[Array]]:
    return lambda: itertools.cycle(np.split(samples, range(size, len(samples), size)))


def _stream(choices: Callable[[], Iterator[Array]], gather: Callable[[Array], Batch]) -> Stream:
    return Stream(lambda: map(gather, choices()))


def _array_batch(samples: arrays.Samples, chosen: Array, rows: int) -> Batch:
    """Scaled from -1 to 1. Rows beyond those chosen are labelled as padding."""
    inputs = samples.images[np.resize(chosen, rows)].astype(np.float32)
    inputs *= np.float32(1 / 127.5)
    inputs -= np.float32(1)
    labels = np.full(rows, PADDING, np.int64)
    labels[: len(chosen)] = samples.labels[chosen]
    return Batch(inputs, labels)
