"""Recognises a path's format, checks all of it, and loads it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from trainmark.data import cifar, idx
from trainmark.data.dataset import Chunk, Dataset, Part, Split
from trainmark.data.files import naming_errors
from trainmark.errors import InputError


class _Format(Protocol):
    def recognises(self, path: Path, /) -> bool: ...

    def read(self, path: Path, /) -> Iterator[Chunk]: ...


_FORMATS: dict[str, _Format] = {"idx": idx, "cifar10": cifar}


class Samples(NamedTuple):
    images: npt.NDArray[Any]
    labels: npt.NDArray[Any]


def check_dataset(path: Path) -> Dataset:
    """Read every byte, a chunk at a time, so that damage is found before any work."""
    name = _recognise(path)
    counts: Counter[tuple[str, Split]] = Counter()
    shapes: dict[tuple[int, ...], str] = {}
    highest_label = 0
    for chunk in _FORMATS[name].read(path):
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
        classes=highest_label + 1,
        parts=tuple(Part(*key, count) for key, count in sorted(counts.items())),
    )


def load_dataset(dataset: Dataset) -> dict[Split, Samples]:
    """Parts follow each other by name, so a folder and its archive give the same order."""
    assert dataset.path
    splits: dict[Split, Samples] = {}
    unfilled: dict[str, range] = {}
    for split in ("train", "test"):
        end = 0
        for part in dataset.parts:
            if part.split == split:
                unfilled[part.name] = range(end, end + part.samples)
                end += part.samples
        images = np.empty((end, *dataset.input_shape), np.uint8)
        splits[split] = Samples(images, np.empty(end, np.int32))
    changed = InputError(f"{dataset.path} changed after it was checked.")
    for chunk in _FORMATS[dataset.format].read(Path(dataset.path)):
        space, count = unfilled.get(chunk.part, range(0)), len(chunk.labels)
        if count > len(space) or chunk.images.shape[1:] != dataset.input_shape:
            raise changed
        splits[chunk.split].images[space.start : space.start + count] = chunk.images
        splits[chunk.split].labels[space.start : space.start + count] = chunk.labels
        unfilled[chunk.part] = space[count:]
    if any(unfilled.values()):
        raise changed
    return splits


def _recognise(path: Path) -> str:
    with naming_errors(path):
        if not path.exists():
            raise InputError(f"no data at {path}. Give --data a folder or archive, or 'synthetic'.")
        names = [name for name, reader in _FORMATS.items() if reader.recognises(path)]
    if len(names) > 1:
        raise InputError(f"{path} holds both {' and '.join(names)} data. Name one set's folder.")
    if not names:
        raise InputError(
            f"{path} is no data set that trainmark knows. Expected a folder of MNIST-style IDX "
            "files (train-images-idx3-ubyte...), or CIFAR-10's folder or archive (data_batch_1...)."
        )
    return names[0]
