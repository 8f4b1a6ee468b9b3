"""A digest of a data set that reads little of it, and is the same for a copy elsewhere."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

_Item = TypeVar("_Item")

_SIZED_FILES = 20_000
_READ_FILES = 256
_BLOCKS, _BLOCK_BYTES = 2048, 4096


def fingerprint(files: Sequence[str | Path], labels: Iterable[object] = ()) -> str:
    """Of the files in the reader's order, and of any labels that are not inside them."""
    digest = hashlib.sha256(f"{len(files)} ".encode())
    for label in labels:
        digest.update(f"{label!a},".encode())
    digest.update(
        str([Path(file).stat().st_size for file in _spread(files, _SIZED_FILES)]).encode()
    )
    read = _spread(files, _READ_FILES)
    for file in read:
        with Path(file).open("rb", buffering=0) as stream:
            starts = range(0, stream.seek(0, os.SEEK_END), _BLOCK_BYTES)
            for start in _spread(starts, _BLOCKS // len(read)):
                digest.update(os.pread(stream.fileno(), _BLOCK_BYTES, start))
    return digest.hexdigest()[:16]


def _spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]
