"""The work done on each image: crop, resize and flip, by seeded choices."""

import functools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from trainmark.data.dataset import Dataset
from trainmark.data.decoding import Encoded, ImageSet, decode, open_image
from trainmark.data.feeds import PREFETCH, Array, Loader, Resize, as_fault
from trainmark.data.grouped import GroupedImages
from trainmark.data.jpeg import top_rows
from trainmark.data.order import AUGMENTATION_STREAM, Order
from trainmark.errors import InputError
from trainmark.schema.case import PADDING

Box = tuple[int, int, int, int]

MEAN, STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.385)
_AREAS, _ASPECTS, _CROP_ATTEMPTS = (0.08, 1.0), (3 / 4, 4 / 3), 10
_DRAWS_PER_IMAGE = 4 * _CROP_ATTEMPTS + 1
_CENTRE_SHARE = 224 / 256
_BILINEAR = 2


def training_loader(images: ImageSet, dataset: Dataset, order: Order, workers: int) -> Loader:
    ahead = PREFETCH * workers
    if isinstance(images, GroupedImages):
        order = replace(order, groups=images.groups)
        images = images.holding(order.in_use(2 * ahead))
    epoch_samples = functools.lru_cache(maxsize=2)(order.epoch)

    def samples(step: int) -> Array:
        epoch, within = divmod(step, order.steps)
        return np.asarray(epoch_samples(epoch)[within])

    def load(step: int, resize: Resize | None) -> tuple[Array, Array, Array]:
        if isinstance(images, GroupedImages):
            images.read_ahead(samples(step + ahead))
        # An image is cropped alike however the global batch is shared out.
        bits = np.random.PCG64([order.seed, AUGMENTATION_STREAM, step])
        random = np.random.Generator(bits.advance(order.rank * order.batch_size * _DRAWS_PER_IMAGE))
        return _load(images, samples(step).tolist(), order.batch_size, dataset, random, resize)

    return _loader(load, dataset, order.batch_size, workers)


def evaluation_loader(images: ImageSet, dataset: Dataset, batch_size: int, workers: int) -> Loader:
    """Every sample once, and then blanks that are labelled as padding."""
    if isinstance(images, GroupedImages):
        images = images.holding(2 * (images.groups.largest + PREFETCH * workers * batch_size))

    def load(step: int, resize: Resize | None) -> tuple[Array, Array, Array]:
        chosen = range(len(images))[step * batch_size : (step + 1) * batch_size]
        return _load(images, chosen, batch_size, dataset, None, resize)

    return _loader(load, dataset, batch_size, workers)


def random_box(width: int, height: int, random: np.random.Generator) -> Box:
    """8% to all of the area, at an aspect from 3:4 to 4:3."""
    for area, aspect, across, down in random.random((_CROP_ATTEMPTS, 4)).tolist():
        pixels = width * height * (_AREAS[0] + area * (_AREAS[1] - _AREAS[0]))
        ratio = _ASPECTS[0] * (_ASPECTS[1] / _ASPECTS[0]) ** aspect
        wide, high = round(math.sqrt(pixels * ratio)), round(math.sqrt(pixels / ratio))
        if 0 < wide <= width and 0 < high <= height:
            left, top = int(across * (width - wide + 1)), int(down * (height - high + 1))
            return left, top, left + wide, top + high
    return _centre_box(width, height, 1.0)


def resize_with_pillow(image: Any, box: Box, size: tuple[int, int]) -> Array:
    return np.asarray(image.crop(box).resize(size[::-1], _BILINEAR))


def _loader(load: Any, dataset: Dataset, batch_size: int, workers: int) -> Loader:
    mean, std = (127.5, 127.5) if dataset.stored_shape else (MEAN, STD)
    # A whole row of each, because arithmetic over an axis of three is not vectorised.
    row = np.ones(dataset.input_shape[1:])
    return Loader(
        load=load,
        shape=(batch_size, *dataset.input_shape),
        scale=(row / std).astype(np.float32),
        shift=(-row * mean / std).astype(np.float32),
        workers=workers,
    )


def _load(
    images: ImageSet,
    chosen: Iterable[int],
    batch_size: int,
    dataset: Dataset,
    random: np.random.Generator | None,
    resize: Resize | None,
) -> tuple[Array, Array, Array]:
    pixels = np.zeros((batch_size, *dataset.input_shape), np.uint8)
    labels = np.full(batch_size, PADDING, np.int64)
    try:
        for row, index in enumerate(chosen):
            encoded = images[index]
            if encoded.label >= dataset.classes:
                raise InputError(
                    f"{encoded.name} is of class {encoded.label + 1}, and only {dataset.classes} "
                    "were expected. Give --classes."
                )
            _prepare(encoded, dataset, random, resize or resize_with_pillow, pixels[row])
            labels[row] = encoded.label
    except InputError as error:
        return pixels, labels, as_fault(str(error))
    return pixels, labels, as_fault("")


def _prepare(
    encoded: Encoded,
    dataset: Dataset,
    random: np.random.Generator | None,
    resize: Resize,
    prepared: Array,
) -> None:
    height, width, channels = dataset.input_shape
    image = open_image(encoded)
    flip = False
    if dataset.stored_shape:
        box = (0, 0, *image.size)
    elif random is None:
        box = _centre_box(*image.size, _CENTRE_SHARE)
    else:
        box, flip = random_box(*image.size, random), bool(random.random() < 0.5)
    # JPEG can decode straight to a half, a quarter or an eighth, if that leaves enough pixels.
    spare = min((box[2] - box[0]) // width, (box[3] - box[1]) // height)
    # Colour is interpolated from the row below, and a row is `spare` high at the smaller scale.
    needed = box[3] + 2 * max(1, spare)
    if image.format == "JPEG" and needed < image.height:
        image = open_image(encoded._replace(content=top_rows(encoded.content, needed)))
    if spare >= 2:
        full_width = image.width
        if drafted := image.draft(None, (image.width // spare, image.height // spare)):
            shrink = round(full_width / drafted[1][2])
            box = (box[0] // shrink, box[1] // shrink, box[2] // shrink, box[3] // shrink)
    pixels = resize(decode(image, encoded.name, channels), box, (height, width))
    pixels = pixels.reshape(prepared.shape)
    if not flip:
        prepared[:] = pixels
        return
    # A channel at a time is several times faster than copying pixels of three bytes.
    for channel in range(channels):
        prepared[:, :, channel] = pixels[:, ::-1, channel]


def _centre_box(width: int, height: int, share: float) -> Box:
    side = max(1, round(share * min(width, height)))
    left, top = (width - side) // 2, (height - side) // 2
    return left, top, left + side, top + side
