"""Sets of small, equal images that are held in memory: checking all of one, and loading it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from trainmark.data.dataset import SPLITS, Chunk, Dataset, Part, Split
from trainmark.data.formats import cifar, idx
from trainmark.errors import InputError


class _Format(Protocol):
    def read(self, path: Path, /) -> Iterator[Chunk]: ...


FORMATS: dict[str, _Format] = {"idx": idx, "cifar10": cifar}


class Samples(NamedTuple):
    images: npt.NDArray[Any]
    labels: npt.NDArray[Any]


def check_arrays(name: str, path: Path) -> Dataset:
    """Read every byte, a chunk at a time, so that damage is found before any work."""
    counts: Counter[tuple[str, Split]] = Counter()
    shapes: dict[tuple[int, ...], str] = {}
    highest_label = 0
    for chunk in FORMATS[name].read(path):
        counts[chunk.part, chunk.split] += len(chunk.labels)
        shapes.setdefault(chunk.images.shape[1:], chunk.part)
        highest_label = max(highest_label, int(chunk.labels.max()))
        del chunk  # Otherwise it stays in memory while the next one is read.
    if len(shapes) > 1:
        found = ", ".join(
            f"{'x'.join(map(str, shape))} in {part}" for shape, part in shapes.items()
        )
        raise InputError(f"{path} has images of different shapes: {found}.")
    if highest_label == 0:
        raise InputError(f"every label in {path} is 0, so there is nothing to learn.")
    return Dataset(
        format=name,
        path=str(path),
        input_shape=next(iter(shapes)),
        stored_shape=next(iter(shapes)),
        classes=highest_label + 1,
        parts=tuple(Part(*key, count) for key, count in sorted(counts.items())),
    )


def load_arrays(dataset: Dataset) -> dict[Split, Samples]:
    """Parts follow each other by name, so a folder and its archive give the same order."""
    assert dataset.path and dataset.stored_shape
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
    changed = InputError(f"{dataset.path} changed after it was checked.")
    for chunk in FORMATS[dataset.format].read(Path(dataset.path)):
        space, count = unfilled.get(chunk.part, range(0)), len(chunk.labels)
        if count > len(space) or chunk.images.shape[1:] != dataset.stored_shape:
            raise changed
        splits[chunk.split].images[space.start : space.start + count] = chunk.images
        splits[chunk.split].labels[space.start : space.start + count] = chunk.labels
        unfilled[chunk.part] = space[count:]
    if any(unfilled.values()):
        raise changed
    return splits
