"""MNIST-style folders: four IDX files, gzipped or not."""

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from trainmark.data.array_check import check_arrays
from trainmark.data.dataset import Chunk, Dataset, Split
from trainmark.data.files import find_files, naming_errors, open_decompressed, several_sets
from trainmark.data.formats.stated import read_stated
from trainmark.errors import InputError

_NAME = re.compile(
    r"(?P<set>.*?)(?P<split>train|t10k|test)[-_](?P<kind>images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?",
    re.IGNORECASE,
)
_USUAL_NAMES: dict[tuple[Split, str], str] = {
    ("train", "images"): "train-images-idx3-ubyte",
    ("train", "labels"): "train-labels-idx1-ubyte",
    ("test", "images"): "t10k-images-idx3-ubyte",
    ("test", "labels"): "t10k-labels-idx1-ubyte",
}
_UNSIGNED_BYTES = b"\x00\x00\x08"
_CHUNK_BYTES = 1 << 22
_LARGEST_IMAGE_BYTES = 1 << 26


def recognises(path: Path) -> bool:
    return bool(find_files(path, _NAME) if path.is_dir() else _NAME.fullmatch(path.name))


def check(name: str, path: Path) -> Dataset:
    home = _home(_locate(path)["train", "images"])
    return check_arrays(name, path, read(path), read_stated(path if path.is_dir() else home, home))


def read(path: Path) -> Iterator[Chunk]:
    files = _locate(path)
    for split in ("train", "test"):
        yield from _read_split(split, files[split, "images"], files[split, "labels"])


def _locate(path: Path) -> dict[tuple[Split, str], Path]:
    """A file stands for its set, since one folder may hold several, as EMNIST's does."""
    folder = path if path.is_dir() else _home(path)
    sets: dict[tuple[Path, str], dict[tuple[Split, str], Path]] = {}
    for file in find_files(folder, _NAME):
        match = _NAME.fullmatch(file.name)
        assert match
        split: Split = "train" if match["split"].lower() == "train" else "test"
        # Sorted order puts an unpacked file before its `.gz`.
        sets.setdefault(_set_of(file), {}).setdefault((split, match["kind"].lower()), file)
    if path.is_dir() and len(sets) > 1:
        firsts = (each.get(("train", "images"), min(each.values())) for each in sets.values())
        raise InputError(several_sets(folder, firsts))
    files = next(iter(sets.values()), {}) if path.is_dir() else sets.get(_set_of(path), {})
    missing = [name for key, name in _USUAL_NAMES.items() if key not in files]
    if missing:
        raise InputError(f"{folder} lacks {' and '.join(missing)} (gzipped or not).")
    return files


def _home(file: Path) -> Path:
    # Some archives unpack each file into a folder of its own name.
    return file.parent.parent if _NAME.fullmatch(file.parent.name) else file.parent


def _set_of(file: Path) -> tuple[Path, str]:
    return _home(file), _NAME.sub(r"\g<set>", file.name, count=1)


def _read_split(split: Split, images_path: Path, labels_path: Path) -> Iterator[Chunk]:
    with naming_errors(labels_path), open_decompressed(labels_path) as file:
        (labelled,) = _read_header(file, labels_path, "labels", dimensions=(1,))
        labels = np.frombuffer(b"".join(_read_items(file, labels_path, labelled, 1)), np.uint8)
    with naming_errors(images_path), open_decompressed(images_path) as file:
        count, *shape = _read_header(file, images_path, "images", dimensions=(3, 4))
        if count != labelled:
            raise InputError(
                f"{images_path} has {count:,} images, but {labels_path} has {labelled:,} labels."
            )
        shape = [*shape, 1][:3]
        if shape[2] > 4 or math.prod(shape) > _LARGEST_IMAGE_BYTES:
            raise InputError(
                f"{images_path} has images of {'x'.join(map(str, shape))}. Expected height x "
                f"width x at most 4 channels, within {_LARGEST_IMAGE_BYTES >> 20} MiB."
            )
        start = 0
        for content in _read_items(file, images_path, count, math.prod(shape)):
            images = np.frombuffer(content, np.uint8).reshape(-1, *shape)
            yield Chunk(images_path.name, split, images, labels[start : start + len(images)])
            start += len(images)


def _read_header(
    file: IO[bytes], path: Path, kind: str, dimensions: tuple[int, ...]
) -> tuple[int, ...]:
    magic = _read_exactly(file, 4)
    if magic[:3] != _UNSIGNED_BYTES:
        raise InputError(f"{path} is not an IDX file of unsigned bytes: it starts with {magic!r}.")
    if magic[3] not in dimensions:
        raise InputError(
            f"{path} has the wrong shape: {kind} have {dimensions[0]} dimension(s), "
            f"and it has {magic[3]}."
        )
    sizes = struct.unpack(f">{magic[3]}I", _read_exactly(file, 4 * magic[3]))
    if 0 in sizes:
        raise InputError(f"{path} holds no {kind}: its shape is {sizes}.")
    return sizes


def _read_items(file: IO[bytes], path: Path, count: int, item_bytes: int) -> Iterator[bytes]:
    per_chunk = max(1, _CHUNK_BYTES // item_bytes)
    for start in range(0, count, per_chunk):
        yield _read_exactly(file, min(per_chunk, count - start) * item_bytes)
    if file.read(1):
        raise InputError(f"{path} has the wrong shape: it holds more than its header says.")


def _read_exactly(file: IO[bytes], size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise EOFError
    return content
