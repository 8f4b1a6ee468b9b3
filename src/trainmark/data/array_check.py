"""Checking all of a set of small, equal images."""

import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmark.data.dataset import Chunk, Dataset, Part, Split
from trainmark.data.fingerprint import fingerprint
from trainmark.data.formats.label_rules import LabelBase, check_stated_base, label_base
from trainmark.data.formats.stated import Stated
from trainmark.errors import InputError


def check_arrays(
    name: str, path: Path, chunks: Iterator[Chunk], stated: Stated | None = None
) -> Dataset:
    """Read every byte, a chunk at a time, so that damage is found before any work.

    Without `stated`, the format itself has its labels count from 0.
    """
    counts: Counter[tuple[str, Split]] = Counter()
    checksums: Counter[tuple[str, Split]] = Counter()
    shapes: dict[tuple[int, ...], str] = {}
    labels: set[int] = set()
    for chunk in chunks:
        key = chunk.part, chunk.split
        counts[key] += len(chunk.labels)
        # Of the samples and not the files, so that an archive matches what it unpacks to.
        for values in (chunk.labels.astype("<i8"), np.ascontiguousarray(chunk.images)):
            checksums[key] = zlib.crc32(values.data, checksums[key])
        shapes.setdefault(chunk.images.shape[1:], chunk.part)
        labels.update(np.unique(chunk.labels).tolist())
        del chunk, values  # Otherwise they stay in memory while the next one is read.
    if len(shapes) > 1:
        found = ", ".join(
            f"{'x'.join(map(str, shape))} in {part}" for shape, part in shapes.items()
        )
        raise InputError(f"{path} has images of different shapes: {found}.")
    shape, base = next(iter(shapes)), LabelBase(0)
    if stated:
        check_stated_base(path, labels, stated)
        base = label_base(path, labels, stated)
    if max(labels) == base.first:
        raise InputError(f"every label in {path} is {base.first}, so there is nothing to learn.")
    parts = sorted((split, part, checksum) for (part, split), checksum in checksums.items())
    sums = [(split, checksum) for split, _, checksum in parts]
    return Dataset(
        format=name,
        path=str(path),
        input_shape=shape,
        stored_shape=shape,
        classes=max(labels) + 1 - base.first,
        first_label=base.first,
        parts=tuple(Part(*key, count) for key, count in sorted(counts.items())),
        fingerprint=fingerprint((), [shape, base.first, *sums]),
        stated_in=str(stated.file) if stated else None,
        warnings=base.warnings,
    )
