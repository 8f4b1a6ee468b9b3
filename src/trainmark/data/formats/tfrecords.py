"""ImageNet-style TFRecord shards: `train-*` and `validation-*`, with labels counted from 1."""

import re
import struct
from array import array
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.decoding import Encoded, check_size, open_image
from trainmark.data.files import TEST_NAMES, find_files, naming_errors
from trainmark.data.formats import example
from trainmark.data.formats.crc32c import masked_crc
from trainmark.data.image_check import IMAGES_CHECKED, check_images
from trainmark.errors import InputError

IMAGE, LABEL = "image/encoded", "image/class/label"
# Written by `data pack`, so that a pack trains as its source does.
CLASSES, AS_STORED = "trainmark/classes", "trainmark/as_stored"

_NAME = re.compile(
    rf"(?:.*[-_.])?(?P<split>train|{'|'.join(TEST_NAMES)})"
    r"(?:(?:\.tfrecords?)?[-_](?P<index>\d+)-of-(?P<total>\d+)(?:\.tfrecords?)?"
    r"|[-_\d]*\.tfrec(?:ords?)?|-\d+)",
    re.IGNORECASE,
)
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_IMAGENET_CLASSES = 1000


def recognises(path: Path) -> bool:
    return bool(_shards_at(path))


def check(name: str, path: Path) -> Dataset:
    splits = _read_splits(path)
    return _with_hints(check_images(name, path, splits), splits["train"])


def open_splits(dataset: Dataset) -> dict[Split, "Shards"]:
    return _read_splits(dataset.location)


def frame(record: bytes) -> bytes:
    header = _HEADER.pack(len(record), masked_crc(struct.pack("<Q", len(record))))
    return header + record + _FOOTER.pack(masked_crc(record))


def _read_splits(path: Path) -> dict[Split, "Shards"]:
    named: dict[str, list[Path]] = {}
    for shard, match in _shards_at(path):
        named.setdefault(match["split"].lower(), []).append(shard)
    if "train" not in named:
        raise InputError(f"{path} has no train-* shards.")
    test = next((named[name] for name in TEST_NAMES if name in named), [])
    if path.is_dir():
        _check_complete(named["train"])
        _check_complete(test)
    return {"train": Shards(named["train"]), "test": Shards(test)}


class Shards:
    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self._firsts: list[int] = []
        self._offsets, self._sizes = array("q"), array("i")
        for file in files:
            self._firsts.append(len(self._offsets))
            self._index(file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Encoded:
        name, features = self.features(index)
        content, label = features.get(IMAGE), features.get(LABEL)
        if not isinstance(content, bytes) or not isinstance(label, int):
            raise InputError(f"{name} lacks '{IMAGE}' or '{LABEL}'.")
        if label < 1:
            raise InputError(f"{name} has the label {label}, but TFRecord labels count from 1.")
        return Encoded(name, content, label - 1)

    def features(self, index: int) -> tuple[str, example.Features]:
        shard, size = bisect_right(self._firsts, index) - 1, self._sizes[index]
        name = f"{self._files[shard]}, record {index - self._firsts[shard] + 1},"
        with naming_errors(name), self._files[shard].open("rb", buffering=0) as file:
            file.seek(self._offsets[index])
            framed = memoryview(file.read(size + _FOOTER.size))
        if framed[size:] != _FOOTER.pack(masked_crc(framed[:size])):
            raise InputError(f"{name} is corrupt: its checksum is wrong.")
        try:
            return name, example.decode(framed[:size])
        except ValueError as error:
            raise InputError(f"{name} is not a tf.train.Example ({error}).") from None

    def _index(self, path: Path) -> None:
        with naming_errors(path), path.open("rb", buffering=0) as file:
            end, position = path.stat().st_size, 0
            while position < end:
                name = f"{path}, record {len(self) - self._firsts[-1] + 1},"
                header = file.read(_HEADER.size)
                if len(header) < _HEADER.size:
                    raise EOFError
                size, checksum = _HEADER.unpack(header)
                if checksum != masked_crc(header[:8]):
                    gzipped = not position and header.startswith(b"\x1f\x8b")
                    cause = "is gzipped: unpack it" if gzipped else "has a corrupt length"
                    raise InputError(f"{name} {cause}.")
                check_size(name, size)
                self._offsets.append(position + _HEADER.size)
                self._sizes.append(size)
                position = file.seek(size + _FOOTER.size, 1)
            if position > end:
                raise EOFError


def _with_hints(dataset: Dataset, shards: Shards) -> Dataset:
    _, features = shards.features(0)
    classes = features.get(CLASSES)
    if isinstance(classes, int):
        dataset = replace(dataset, classes=max(classes, dataset.classes))
    elif (
        len(shards) > IMAGES_CHECKED
        and 0.9 * _IMAGENET_CLASSES < dataset.classes < _IMAGENET_CLASSES
    ):
        # The records that were checked can miss the last few of so many classes.
        dataset = replace(dataset, classes=_IMAGENET_CLASSES)
    if not features.get(AS_STORED):
        return dataset
    image = open_image(shards[0])
    shape = (image.height, image.width, len(image.getbands()))
    return replace(dataset, input_shape=shape, stored_shape=shape)


def _shards_at(path: Path) -> list[tuple[Path, re.Match[str]]]:
    files = find_files(path, _NAME) if path.is_dir() else [path]
    return [(file, match) for file in files if (match := _NAME.fullmatch(file.name))]


def _check_complete(shards: list[Path]) -> None:
    """Names such as train-00003-of-01024 say how many there should be."""
    matches = [m for shard in shards if (m := _NAME.fullmatch(shard.name)) and m["total"]]
    totals = {int(match["total"]) for match in matches}
    if len(totals) > 1 or len({shard.parent for shard in shards}) > 1:
        raise InputError(f"{shards[0]} and {shards[-1]} belong to different sets of shards.")
    if totals and totals != {len(matches)}:
        raise InputError(
            f"{shards[0].parent} has {len(matches)} of the {totals.pop()} {matches[0]['split']} "
            "shards that their names promise. To use one shard alone, name its file."
        )
