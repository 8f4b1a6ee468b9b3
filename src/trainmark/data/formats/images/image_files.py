"""What the formats share that keep each image in a file of its own."""

import itertools
import os
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.data.dataset import Dataset, Split
from trainmark.data.decoding import LARGEST_BYTES, Encoded, check_size
from trainmark.data.files import naming_errors
from trainmark.data.fingerprint import fingerprint
from trainmark.data.formats.stated import Stated
from trainmark.data.image_check import check_images
from trainmark.data.notes import Notes


class ImageFiles:
    """Names lie in one buffer: a million strings would be copied into every loader process."""

    def __init__(self, entries: Iterable[tuple[str, int]] = ()) -> None:
        self._names, self._ends, self.labels = bytearray(), array("q", [0]), array("i")
        for name, label in entries:
            self.append(name, label)

    def append(self, name: str, label: int) -> None:
        self._names += os.fsencode(name)
        self._ends.append(len(self._names))
        self.labels.append(label)

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return os.fsdecode(bytes(self._names[self._ends[index] : self._ends[index + 1]]))

    def names(self) -> Iterator[str]:
        return map(self.name, range(len(self)))

    def __getitem__(self, index: int) -> Encoded:
        name = self.name(index)
        with naming_errors(name), open(name, "rb") as file:  # noqa: PTH123
            check_size(name, size := os.fstat(file.fileno()).st_size)
            return Encoded(name, file.read(min(size, LARGEST_BYTES)), self.labels[index])


class _Names(Sequence[str]):
    """Those of both splits, made only as they are asked for."""

    def __init__(self, train: ImageFiles, test: ImageFiles) -> None:
        self._train, self._test = train, test

    def __len__(self) -> int:
        return len(self._train) + len(self._test)

    def __getitem__(self, index: Any) -> Any:
        beyond = index - len(self._train)
        return self._train.name(index) if beyond < 0 else self._test.name(beyond)


def check_image_files(
    name: str,
    path: Path,
    splits: Mapping[Split, ImageFiles],
    notes: Notes,
    stated: Stated | None = None,
) -> Dataset:
    train, test = splits["train"], splits["test"]
    highest_label = max(max(images.labels, default=0) for images in splits.values())
    return replace(
        notes.add_to(check_images(name, path, splits, known_classes=highest_label + 1)),
        fingerprint=fingerprint(
            _Names(train, test), itertools.chain(train.labels, ["test"], test.labels)
        ),
        stated_in=str(stated.file) if stated else None,
    )


def normalized(name: str) -> str:
    return unicodedata.normalize("NFC", name)
