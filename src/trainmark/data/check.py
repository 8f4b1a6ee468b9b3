"""Recognises a path's format, and checks it before any work. Only the controller does this."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trainmark.data import arrays
from trainmark.data.dataset import SPLITS, Dataset, Part
from trainmark.data.decoding import check_image, open_image
from trainmark.data.files import naming_errors
from trainmark.data.formats import cifar, flowers, idx, image_files, tfrecords
from trainmark.data.formats.text_files import find_corpus
from trainmark.data.image_sets import open_images
from trainmark.data.text import check_text
from trainmark.errors import InputError

# Of each split. Damage in the rest is named when training reaches it.
IMAGES_CHECKED = 2000
_IMAGENET_CLASSES = 1000

# These cannot be mistaken for one another, so finding two of them is an error.
_DISTINCT = {
    "idx": idx.recognises,
    "cifar10": cifar.recognises,
    "tfrecord": tfrecords.recognises,
    "flowers102": flowers.recognises,
}


def check_dataset(path: Path) -> Dataset:
    with naming_errors(path):
        if not path.exists():
            raise InputError(f"no data at {path}. Give --data a folder or a file, or 'synthetic'.")
        name = _image_format(path)
        if name:
            return (
                arrays.check_arrays(name, path)
                if name in arrays.FORMATS
                else _check_images(name, path)
            )
        if corpus := find_corpus(path):
            return check_text(corpus, path)
    raise InputError(
        f"{path} is no data set that trainmark knows. It reads IDX files, CIFAR-10, a folder of "
        "images for each class, an image list, Flowers 102, TFRecord shards, text, aclImdb and "
        "parallel text."
    )


def _image_format(path: Path) -> str | None:
    names = [name for name, recognises in _DISTINCT.items() if recognises(path)]
    if len(names) > 1:
        raise InputError(f"{path} holds both {' and '.join(names)} data. Name one set's folder.")
    if names:
        return names[0]
    if image_files.has_list(path):
        return "image-list"
    return "image-folders" if image_files.has_class_folders(path) else None


def _check_images(name: str, path: Path) -> Dataset:
    listing = flowers.read_listing(path) if name == "flowers102" else ()
    dataset = Dataset(
        format=name, path=str(path), input_shape=(), classes=0, parts=(), listing=listing
    )
    splits = open_images(dataset)
    train = splits["train"]
    if not len(train):
        raise InputError(f"{path} holds no training images.")
    classes = 0
    for images in splits.values():
        count = min(len(images), IMAGES_CHECKED)
        for index in np.linspace(0, len(images) - 1, count).round().astype(int).tolist():
            check_image(encoded := images[index])
            classes = max(classes, encoded.label + 1)
        if isinstance(images, image_files.ImageFiles):
            classes = max(classes, max(images.labels, default=0) + 1)
    parts = tuple(Part(split, split, len(splits[split])) for split in SPLITS)
    dataset = replace(dataset, classes=max(classes, 2), parts=parts)
    return _with_hints(dataset, train) if isinstance(train, tfrecords.Shards) else dataset


def _with_hints(dataset: Dataset, shards: tfrecords.Shards) -> Dataset:
    _, features = shards.features(0)
    classes = features.get(tfrecords.CLASSES)
    if isinstance(classes, int):
        dataset = replace(dataset, classes=max(classes, dataset.classes))
    elif (
        len(shards) > IMAGES_CHECKED
        and 0.9 * _IMAGENET_CLASSES < dataset.classes < _IMAGENET_CLASSES
    ):
        # The records that were checked can miss the last few of so many classes.
        dataset = replace(dataset, classes=_IMAGENET_CLASSES)
    if not features.get(tfrecords.AS_STORED):
        return dataset
    image = open_image(shards[0])
    shape = (image.height, image.width, len(image.getbands()))
    return replace(dataset, input_shape=shape, stored_shape=shape)
