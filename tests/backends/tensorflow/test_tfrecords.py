"""TFRecord shards, ours and TensorFlow's."""

import os
from pathlib import Path

import numpy as np
import pytest

from support.commands import cli
from support.datasets import (
    COLOURS,
    photo,
    write_cifar,
    write_class_folders,
    write_idx,
)
from support.tensorflow_shards import read_with_tensorflow, write_with_tensorflow
from trainmark import InputError
from trainmark.data.arrays import load_arrays
from trainmark.data.check import check_dataset
from trainmark.data.formats.shards import example, tfrecords
from trainmark.data.formats.shards.tfrecord_images import IMAGE, LABEL


def test_tensorflow_accepts_the_checksum_of_a_large_record():
    import tensorflow as tf

    content = np.random.default_rng(0).bytes(3_000_001)
    Path("large").write_bytes(tfrecords.frame(content))
    assert [record.numpy() for record in tf.data.TFRecordDataset("large")] == [content]


@pytest.mark.parametrize(
    "write", [write_idx, lambda folder: write_cifar(folder, "binary")], ids=["idx", "cifar"]
)
def test_tensorflow_reads_a_pack_of_arrays_pixel_for_pixel(write):
    write("set")
    assert cli("data", "pack", "set", "shards", "--shards=3").returncode == 0
    source = check_dataset(Path("set"))
    for split, pattern in (("train", "shards/train-*-of-00003"), ("test", "shards/validation-*")):
        images, labels = load_arrays(source)[split]
        expected = [
            (label + 1, image.tobytes()) for label, image in zip(labels, images, strict=True)
        ]
        found = [(label, pixels.tobytes()) for label, _, pixels in read_with_tensorflow(pattern)]
        assert sorted(found) == sorted(expected)
        assert found != expected, "shuffled"
    packed = check_dataset(Path("shards"))
    assert (packed.stored_shape, packed.classes) == (source.stored_shape, source.classes)


def test_tensorflow_reads_a_pack_of_photos_byte_for_byte():
    write_class_folders("set")
    photo("red").convert("CMYK").save("set/val/red/cmyk.jpg")
    photo("red").save("set/val/red/windows.bmp")
    finished = cli("data", "pack", "set", "shards", "--shards=5")
    assert "24 training samples in 5 shards, 11 validation" in finished.stdout
    assert "35/35" in finished.stderr
    files = Path("set/train").rglob("*.jpg")
    expected = [(1 + list(COLOURS).index(file.parent.name), file.read_bytes()) for file in files]
    assert sorted(each[:2] for each in read_with_tensorflow("shards/train-*")) == sorted(expected)
    for label, _, pixels in read_with_tensorflow("shards/validation-*"):
        assert pixels.mean((0, 1)) == pytest.approx(list(COLOURS.values())[label - 1], abs=4)
    assert "is not empty" in cli("data", "pack", "set", "shards").stderr


def flip_byte(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def write_record(path, **features):
    path.write_bytes(tfrecords.frame(example.encode(features)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: flip_byte(path, 500), "00002, record 1, is corrupt"),
        (lambda path: flip_byte(path, 3), "record 1, has a corrupt length"),
        (lambda path: os.truncate(path, path.stat().st_size - 1), "00002 is truncated"),
        (lambda path: path.unlink(), "has 1 of the 2 train shards"),
        (lambda path: path.write_bytes(tfrecords.frame(bytes(2**26 + 1))), "limit is 64 MiB"),
        (lambda path: write_record(path, other=1), "lacks 'image/encoded'"),
        (
            lambda path: write_record(path, **{IMAGE: b"", LABEL: -1}),
            "count from 1",
        ),
    ],
)
def test_a_bad_shard_is_named(damage, message):
    write_with_tensorflow("shards")
    damage(Path("shards/train-00001-of-00002"))
    with pytest.raises(InputError, match=message):
        check_dataset(Path("shards"))
