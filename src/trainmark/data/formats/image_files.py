"""What the formats share that keep each image in a file of its own."""

import os
import unicodedata
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.decoding import LARGEST_BYTES, Encoded, check_size
from trainmark.data.files import naming_errors
from trainmark.data.image_check import check_images

EXTENSION = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|avif|hei[cf]|jp2|jxl)"


class ImageFiles:
    """Names lie in one buffer: a million strings would be copied into every loader process."""

    def __init__(self, entries: Iterable[tuple[str, int]] = ()) -> None:
        self._names, self._ends, self.labels = bytearray(), array("q", [0]), array("i")
        for name, label in entries:
            self._names += os.fsencode(name)
            self._ends.append(len(self._names))
            self.labels.append(label)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Encoded:
        name = os.fsdecode(bytes(self._names[self._ends[index] : self._ends[index + 1]]))
        with naming_errors(name), open(name, "rb") as file:  # noqa: PTH123
            check_size(name, size := os.fstat(file.fileno()).st_size)
            return Encoded(name, file.read(min(size, LARGEST_BYTES)), self.labels[index])


def check_image_files(name: str, path: Path, splits: Mapping[Split, ImageFiles]) -> Dataset:
    highest_label = max(max(images.labels, default=0) for images in splits.values())
    return check_images(name, path, splits, known_classes=highest_label + 1)


def normalized(name: str) -> str:
    return unicodedata.normalize("NFC", name)
