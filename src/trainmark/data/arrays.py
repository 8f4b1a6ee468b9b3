"""Loading a set of small, equal images into memory."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from trainmark.data.dataset import SPLITS, Dataset, Split, changed_error
from trainmark.data.formats.kinds import ArrayFormat
from trainmark.data.formats.table import format_of


class Samples(NamedTuple):
    images: npt.NDArray[Any]
    labels: npt.NDArray[Any]


def load_arrays(dataset: Dataset) -> dict[Split, Samples]:
    """Parts follow each other by name, so a folder and its archive give the same order."""
    data_format = format_of(dataset)
    assert isinstance(data_format, ArrayFormat) and dataset.stored_shape
    splits: dict[Split, Samples] = {}
    unfilled: dict[str, range] = {}
    for split in SPLITS:
        end = 0
        for part in dataset.parts:
            if part.split == split:
                unfilled[part.name] = range(end, end + part.count)
                end += part.count
        images = np.empty((end, *dataset.stored_shape), np.uint8)
        splits[split] = Samples(images, np.empty(end, np.int64))
    for chunk in data_format.open(dataset.location):
        space, count = unfilled.get(chunk.part, range(0)), len(chunk.labels)
        if count > len(space) or chunk.images.shape[1:] != dataset.stored_shape:
            raise changed_error(dataset)
        splits[chunk.split].images[space.start : space.start + count] = chunk.images
        splits[chunk.split].labels[space.start : space.start + count] = chunk.labels
        unfilled[chunk.part] = space[count:]
    if any(unfilled.values()):
        raise changed_error(dataset)
    for samples in splits.values():
        samples.labels[:] -= dataset.first_label
    return splits
