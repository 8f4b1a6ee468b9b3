"""Encoded images, and the pixels that evaluation makes of them."""

import io
from dataclasses import replace
from pathlib import Path

from trainmark.data import photos
from trainmark.data.check import check_dataset
from trainmark.data.decoding import Encoded
from trainmark.data.feeds import raise_fault


def centre_crops(images, side=16, resize=None):
    dataset = replace(check_dataset(Path("set")), input_shape=(side, side, 3))
    pixels, _, fault = photos.evaluation_loader(images, dataset, len(images), 1).load(0, resize)
    raise_fault(fault)
    return pixels


def encoded(image, kind="JPEG"):
    content = io.BytesIO()
    image.save(content, kind)
    return Encoded("image", content.getvalue(), 0)
