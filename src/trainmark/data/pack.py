"""Writes any image data set as shuffled TFRecord shards."""

import io
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainmark.data.dataset import Dataset, Split
from trainmark.data.decoding import Encoded, ImageSet, check_image, check_size, decode, open_image
from trainmark.data.feeds import Array
from trainmark.data.files import visible_entries
from trainmark.data.formats.shards import example, tfrecords
from trainmark.data.formats.shards.tfrecord_images import IMAGE, LABEL
from trainmark.data.grouped import GroupedImages
from trainmark.data.image_sets import open_images
from trainmark.errors import InputError

_PREFIXES: dict[Split, str] = {"train": "train", "test": "validation"}
_SAMPLES_PER_SHARD = 1250
# Than in training, where several stretches of groups are read side by side.
_WIDER_SPREAD = 16


@dataclass(frozen=True)
class Packed:
    train_samples: int
    train_shards: int
    validation_samples: int
    validation_shards: int


def pack(
    dataset: Dataset, folder: Path, shards: int | None, seed: int, on_sample: Callable[[], None]
) -> Packed:
    if dataset.task != "images":
        raise InputError(f"{dataset.path} holds text, and only images can be packed.")
    train, test = dataset.count("train"), dataset.count("test")
    shards = shards or math.ceil(train / _SAMPLES_PER_SHARD)
    if shards > train:
        raise InputError(f"--shards {shards} is more than the {train:,} training samples.")
    counts: dict[Split, int] = {
        "train": shards,
        "test": min(shards, math.ceil(shards * test / train)),
    }
    random = np.random.default_rng(seed)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if visible_entries(folder):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        # Shards stay hidden until all are whole, so that a stopped pack cannot pass for a data set.
        with tempfile.TemporaryDirectory(prefix=".packing-", dir=folder) as hidden:
            for split, images in open_images(dataset).items():
                images, dealt = _deal(images, counts[split], random)
                for number, chosen in enumerate(dealt):
                    name = f"{_PREFIXES[split]}-{number:05}-of-{counts[split]:05}"
                    _write_shard(Path(hidden, name), images, chosen.tolist(), dataset, on_sample)
            for shard in sorted(Path(hidden).iterdir(), reverse=True):
                shard.rename(folder / shard.name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None
    return Packed(train, counts["train"], test, counts["test"])


def _deal(
    images: ImageSet, shards: int, random: np.random.Generator
) -> tuple[ImageSet, list[Array]]:
    """The images, made ready for this order, and those of each shard."""
    if not (isinstance(images, GroupedImages) and shards):
        order = random.permutation(len(images))
        return images, [order[number::shards] for number in range(shards)]
    groups = images.groups._replace(spread=_WIDER_SPREAD * images.groups.spread)
    (order,) = groups.shuffled(len(images), 1, random)
    return images.holding(groups.in_use(1)), np.array_split(order, shards)


def _write_shard(
    path: Path, images: ImageSet, chosen: list[int], dataset: Dataset, on_sample: Callable[[], None]
) -> None:
    with path.open("wb") as file:
        for index in chosen:
            file.write(tfrecords.frame(_record(images[index], dataset)))
            on_sample()
        file.flush()
        os.fsync(file.fileno())


def _record(encoded: Encoded, dataset: Dataset) -> bytes:
    check_image(encoded)
    image, content = open_image(encoded), encoded.content
    kind = "JPEG" if image.format in ("JPEG", "MPO") else "PNG"
    # Bytes are kept as they are, unless TensorFlow would decode them differently or not at all.
    if image.format not in ("JPEG", "MPO", "PNG") or image.mode not in ("L", "LA", "RGB", "RGBA"):
        image, kind, lossless = decode(image, encoded.name, 3), "PNG", io.BytesIO()
        image.save(lossless, kind, icc_profile=None, transparency=None)
        content = lossless.getvalue()
    record = example.encode(
        {
            IMAGE: content,
            LABEL: encoded.label + 1,
            "image/format": kind.encode(),
            "image/filename": os.fsencode(Path(encoded.name).name.rstrip(",")),
            "image/height": image.height,
            "image/width": image.width,
            "image/channels": len(image.getbands()),
            tfrecords.CLASSES: dataset.classes,
            tfrecords.AS_STORED: int(dataset.stored_shape is not None),
        }
    )
    check_size(encoded.name, len(record))
    return record
