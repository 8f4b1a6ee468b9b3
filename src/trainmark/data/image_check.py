"""Checking a set of encoded images, by a sample of each split."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trainmark.data.dataset import SPLITS, Dataset, Part, Split
from trainmark.data.decoding import ImageSet, check_image
from trainmark.errors import InputError

# Of each split. Damage in the rest is named when training reaches it.
IMAGES_CHECKED = 2000


def check_images(
    name: str, path: Path, splits: Mapping[Split, ImageSet], known_classes: int = 0
) -> Dataset:
    """`known_classes` is what an index shows, since the sample may miss the last classes."""
    if not len(splits["train"]):
        raise InputError(f"{path} holds no training images.")
    classes = max(known_classes, 2)
    for images in splits.values():
        count = min(len(images), IMAGES_CHECKED)
        for index in np.linspace(0, len(images) - 1, count).round().astype(int).tolist():
            check_image(encoded := images[index])
            classes = max(classes, encoded.label + 1)
    parts = tuple(Part(split, split, len(splits[split])) for split in SPLITS)
    return Dataset(format=name, path=str(path), input_shape=(), classes=classes, parts=parts)
