"""Cropping, mirroring and decoding photos."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support.datasets import write_class_folders
from support.images import encoded
from trainmark.data import photos
from trainmark.data.check import check_dataset
from trainmark.data.decoding import Encoded
from trainmark.data.feeds import raise_fault
from trainmark.data.jpeg import top_rows
from trainmark.data.order import Order


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(0, 99))
def test_a_random_crop_lies_within_its_image(width, height, seed):
    left, top, right, bottom = photos.random_box(width, height, np.random.default_rng(seed))
    assert 0 <= left < right <= width
    assert 0 <= top < bottom <= height


def test_random_crops_span_the_usual_areas_and_aspects():
    random = np.random.default_rng(0)
    boxes = np.array([photos.random_box(1000, 1000, random) for _ in range(3000)])
    wide, high = (boxes[:, 2:] - boxes[:, :2]).T
    assert ((wide * high).min(), (wide * high).max()) == pytest.approx((0.08e6, 1e6), rel=0.03)
    assert ((wide / high).min(), (wide / high).max()) == pytest.approx((3 / 4, 4 / 3), rel=0.01)


def test_half_of_the_training_images_are_mirrored_and_all_are_normalised():
    write_class_folders("set", 1, 0)
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[None, :, None], (200, 200, 3))
    dataset = replace(check_dataset(Path("set")), input_shape=(8, 8, 3))
    order = Order(samples=200, batch_size=200, seed=0)
    loader = photos.training_loader(
        [encoded(Image.fromarray(ramp), "PNG")] * 200, dataset, order, 1
    )
    pixels = loader.load(0, None)[0]
    assert 80 < (pixels[:, 0, 0, 0] > pixels[:, 0, -1, 0]).sum() < 120
    assert not np.array_equal(pixels, loader.load(1, None)[0])
    assert (255 * loader.scale + loader.shift)[0] == pytest.approx([2.2488, 2.4286, 2.64], abs=1e-3)


@pytest.mark.parametrize("size", [(90, 70), (333, 517)])
@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"subsampling": 0},
        {"progressive": True},
        {"restart_marker_rows": 1},
        {"exif": b"x" * 99},
    ],
)
def test_skipping_a_jpegs_lower_rows_changes_no_pixel(monkeypatch, size, saved):
    write_class_folders("set", 1, 0)
    content = io.BytesIO()
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    Image.fromarray(noise).save(content, "JPEG", **saved)
    shortened = Image.open(io.BytesIO(top_rows(content.getvalue(), 20)))
    assert shortened.height == (size[0] if "progressive" in saved else 20)
    dataset = replace(check_dataset(Path("set")), input_shape=(24, 24, 3))
    images = [Encoded("image", content.getvalue(), 0)] * 64
    loader = photos.training_loader(images, dataset, Order(samples=64, batch_size=64, seed=0), 1)
    quick, _, fault = loader.load(0, None)
    raise_fault(fault)
    monkeypatch.setattr(photos, "top_rows", lambda content, rows: content)
    assert np.array_equal(quick, loader.load(0, None)[0])


@given(st.binary(max_size=40), st.integers(1, 500))
def test_shortening_any_bytes_keeps_their_length(tail, rows):
    assert len(top_rows(b"\xff\xd8\xff" + tail, rows)) == len(tail) + 3
