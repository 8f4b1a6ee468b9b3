"""CIFAR-10 in its binary and Python forms, as a folder or an archive."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from trainmark.data.array_check import check_arrays
from trainmark.data.dataset import Chunk, Dataset
from trainmark.data.files import archive_members, find_files, is_archive, naming_errors
from trainmark.data.formats import inert_pickle
from trainmark.errors import InputError

_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
_NAME = re.compile(rf"({'|'.join(_BATCHES)})(\.bin)?", re.IGNORECASE)
_PIXELS = 3 * 32 * 32
_CLASSES = 10

_Columns = tuple[npt.NDArray[Any], npt.NDArray[Any]]


def recognises(path: Path) -> bool:
    return bool(find_files(path, _NAME)) if path.is_dir() else is_archive(path)


def check(name: str, path: Path) -> Dataset:
    return check_arrays(name, path, read(path))


def read(path: Path) -> Iterator[Chunk]:
    seen: dict[str, str] = {}
    for name, file in _batch_files(path):
        batch, binary, _ = PurePosixPath(name).name.lower().partition(".bin")
        if batch in seen:
            raise InputError(
                f"{seen[batch]} and {name} are the same batch. Name one copy's folder."
            )
        seen[batch] = name
        yield _read_batch(batch, name, file, bool(binary))
    if not seen:
        raise InputError(f"{path} is not a CIFAR-10 archive. If it holds IDX files, unpack it.")
    missing = [batch for batch in _BATCHES if batch not in seen]
    if missing:
        raise InputError(f"{path} lacks CIFAR-10's {', '.join(missing)}.")


def _batch_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if path.is_dir():
        for member in find_files(path, _NAME):
            with naming_errors(member), member.open("rb") as file:
                yield str(member), file
    else:
        for name, content in archive_members(path):
            if _NAME.fullmatch(PurePosixPath(name).name):
                yield f"{path}/{name}", content


def _read_batch(batch: str, name: str, file: IO[bytes], binary: bool) -> Chunk:
    with naming_errors(name):
        pixels, labels = _read_binary(name, file) if binary else _read_pickle(name, file)
    if labels.min() < 0 or labels.max() >= _CLASSES:
        raise InputError(f"{name} has labels outside 0-{_CLASSES - 1}, so it is not CIFAR-10.")
    images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Chunk(batch, "test" if batch == "test_batch" else "train", images, labels)


def _read_binary(name: str, file: IO[bytes]) -> _Columns:
    content = file.read()
    if not content or len(content) % (1 + _PIXELS):
        raise InputError(
            f"{name} is truncated or has the wrong shape: its {len(content):,} bytes are not "
            f"whole records of {1 + _PIXELS:,}."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, 1 + _PIXELS)
    return records[:, 1:], records[:, 0]


def _read_pickle(name: str, file: IO[bytes]) -> _Columns:
    try:
        content = inert_pickle.load_dictionary(file)
        pixels, labels = np.asarray(content["data"]), np.asarray(content["labels"])
    except inert_pickle.ForbiddenError as error:
        raise InputError(
            f"{name} was refused: this pickle would run {error}, which no CIFAR-10 batch does."
        ) from None
    except KeyError as error:
        raise InputError(f"{name} is not a CIFAR-10 batch: it has no {error}.") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{name} is truncated or damaged ({error}). Download it again.") from None
    labelled = labels.ndim == 1 and labels.size > 0 and labels.dtype.kind in "iu"
    if not labelled or pixels.dtype != np.uint8 or pixels.shape != (labels.size, _PIXELS):
        raise InputError(
            f"{name} has the wrong shape: expected {_PIXELS:,} bytes for each integer label, and "
            f"found {pixels.dtype} data {pixels.shape} with {labels.dtype} labels {labels.shape}."
        )
    return pixels, labels
