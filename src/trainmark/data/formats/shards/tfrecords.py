"""TFRecord shards of images and their labels, named for their split or in its folder."""

import re
import struct
from array import array
from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from trainmark.data.dataset import SPLITS, Dataset, Split
from trainmark.data.decoding import Encoded, check_size, open_image
from trainmark.data.files import find_files, naming_errors
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.shards import example, tfds, tfrecord_images
from trainmark.data.formats.shards.crc32c import masked_crc
from trainmark.data.formats.shards.tfrecord_images import Keys
from trainmark.data.formats.split_files import sort_into_splits, split_at
from trainmark.data.image_check import IMAGES_CHECKED, check_images
from trainmark.data.split_names import SPLIT_WORD
from trainmark.errors import InputError

# Written by `data pack`, so that a pack trains as its source does.
CLASSES, AS_STORED = "trainmark/classes", "trainmark/as_stored"

_NAME = re.compile(
    rf"(?:.*[-_.])?(?P<split>{SPLIT_WORD})"
    r"(?:(?:\.tfrecords?)?[-_](?P<index>\d+)-of-(?P<total>\d+)(?:\.tfrecords?)?"
    r"|[-_\d]*\.tfrec(?:ords?)?|-\d+)",
    re.IGNORECASE,
)
_ANY_NAME = re.compile(r".*\.tfrec(?:ords?)?(?:-\d+-of-\d+)?", re.IGNORECASE)
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_IMAGENET_CLASSES = 1000


def recognises(path: Path) -> bool:
    return bool(_shards_at(path))


def check(name: str, path: Path) -> Dataset:
    found, splits = _read_splits(path)
    dataset = check_images(name, path, splits)
    return found.describe(_with_hints(found, dataset, splits["train"]))


def open_splits(dataset: Dataset) -> dict[Split, "Images"]:
    return _read_splits(dataset.location)[1]


def frame(record: bytes) -> bytes:
    header = _HEADER.pack(len(record), masked_crc(struct.pack("<Q", len(record))))
    return header + record + _FOOTER.pack(masked_crc(record))


def _read_splits(path: Path) -> tuple[Findings, dict[Split, "Images"]]:
    found = Findings(path)
    sort_into_splits(found, _shards_at(path))
    for files in found.files.values() if path.is_dir() else ():
        _check_complete(files)
    shards = {split: Shards(found.files[split]) for split in SPLITS}
    if not len(shards["train"]):
        raise InputError(f"{path} holds no training images.")
    _, features = shards["train"].features(0)
    keys = tfrecord_images.choose_keys(found, features)
    # A pack's labels count from 1, whichever of them it has.
    seen = {split: [1] if CLASSES in features else shards[split].labels(keys) for split in SPLITS}
    if len(shards["test"]) and max(seen["test"], default=-1) < 0:
        shards["test"].features(0)  # Damage is not the same as having no labels.
        found.leave_out(found.files["test"], "no labels")
        found.files["test"], shards["test"] = [], Shards([])
    labels = {label for split in SPLITS for label in seen[split] if label >= 0}
    is_sample = max(map(len, shards.values())) > IMAGES_CHECKED
    first = tfrecord_images.first_label(found, keys, labels, is_sample=is_sample)
    found.choices.append(first)
    return found, {split: Images(found, shards[split], keys, first) for split in SPLITS}


class Images:
    def __init__(self, found: Findings, shards: "Shards", keys: Keys, first_label: int) -> None:
        self.shards, self.keys = shards, keys
        self._stated, self._first_label = found.stated, first_label

    def __len__(self) -> int:
        return len(self.shards)

    def __getitem__(self, index: int) -> Encoded:
        name, content, label = tfrecord_images.encoded(*self.shards.features(index), self.keys)
        if label < self._first_label:
            raise InputError(
                f"{name} has the label {label}, but labels were taken to count from "
                f"{self._first_label}. If it is a class, {self._stated.advice(first_label=label)}."
            )
        return Encoded(name, content, label - self._first_label)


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

    def labels(self, keys: Keys) -> list[int]:
        """Those of the records that are checked, as they are stored."""
        places = np.linspace(0, len(self) - 1, min(len(self), IMAGES_CHECKED)).round().astype(int)
        labels = []
        for place in places.tolist():
            # Damage is named when the record is read in earnest.
            with suppress(ValueError):
                labels.append(
                    example.decode(self._framed(place)[1][: -_FOOTER.size]).get(keys.label)
                )
        return [label for label in labels if isinstance(label, int)]

    def _framed(self, index: int) -> tuple[str, memoryview]:
        shard, size = bisect_right(self._firsts, index) - 1, self._sizes[index]
        name = f"{self._files[shard]}, record {index - self._firsts[shard] + 1},"
        with naming_errors(name), self._files[shard].open("rb", buffering=0) as file:
            file.seek(self._offsets[index])
            return name, memoryview(file.read(size + _FOOTER.size))

    def features(self, index: int) -> tuple[str, example.Features]:
        (name, framed), size = self._framed(index), self._sizes[index]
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


def _with_hints(found: Findings, dataset: Dataset, shards: Images) -> Dataset:
    _, features = shards.shards.features(0)
    folder, label = found.files["train"][0].parent, shards.keys.label
    found.class_names = tfds.class_names(folder, label)
    declared = tfds.declared_classes(folder).get(label) or len(found.class_names) or None
    classes = features.get(CLASSES, declared)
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


def _shards_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if _NAME.fullmatch(path.name) or _ANY_NAME.fullmatch(path.name) else []
    if named := find_files(path, _NAME):
        return named
    # Shards that are named for no split count only in a split's folder, or alone in their own.
    shards = find_files(path, _ANY_NAME)
    alone = shards and not any(each.is_dir() for each in path.iterdir())
    return shards if alone or any(split_at(each, path) for each in shards) else []


def _check_complete(shards: list[Path]) -> None:
    """Names such as train-00003-of-01024 say how many there should be."""
    matches = [m for shard in shards if (m := _NAME.fullmatch(shard.name)) and m["total"]]
    totals = {int(match["total"]) for match in matches}
    if len(totals) > 1 or len({shard.parent for shard in shards}) > 1:
        raise InputError(
            f"{shards[0]} and {shards[-1]} belong to different sets of shards. "
            "Give --data a folder that holds only one."
        )
    if totals and totals != {len(matches)}:
        raise InputError(
            f"{shards[0].parent} has {len(matches)} of the {totals.pop()} {matches[0]['split']} "
            "shards that their names promise. To use one shard alone, name its file."
        )
