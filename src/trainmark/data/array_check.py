"""Checking all of a set of small, equal images."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.dataset import Chunk, Dataset, Part, Split
from trainmark.errors import InputError


def check_arrays(name: str, path: Path, chunks: Iterator[Chunk]) -> Dataset:
    """Read every byte, a chunk at a time, so that damage is found before any work."""
    counts: Counter[tuple[str, Split]] = Counter()
    shapes: dict[tuple[int, ...], str] = {}
    highest_label = 0
    for chunk in chunks:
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
