"""Checking images in shards, whose labels have all been read."""

import zlib
from collections.abc import Mapping

from trainmark.data.dataset import Dataset, Part, Split
from trainmark.data.decoding import ImageSet, check_image
from trainmark.data.formats.findings import Findings
from trainmark.data.grouped import GroupedImages
from trainmark.data.image_check import check_images


def check_shards(
    name: str, found: Findings, splits: Mapping[Split, ImageSet], classes: int
) -> Dataset:
    grouped = [images for images in splits.values() if isinstance(images, GroupedImages)]
    if not grouped or not len(splits["train"]):
        return found.describe(check_images(name, found.path, splits, classes))
    for images in grouped:
        for encoded in images.sample():
            check_image(encoded)
            # Parquet may hold only the names of image files.
            found.choices.append(zlib.crc32(encoded.content))
    parts = tuple(Part(split, split, len(images)) for split, images in splits.items())
    return found.describe(
        Dataset(format=name, path=str(found.path), input_shape=(), classes=classes, parts=parts)
    )
