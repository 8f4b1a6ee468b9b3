"""TFRecord shards, ours and TensorFlow's."""

import contextlib
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example as for_example
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from support.commands import cli, wait_until
from support.datasets import (
    COLOURS,
    fashion_mnist,
    photo,
    write_cifar,
    write_class_folders,
    write_idx,
)
from trainmark import InputError
from trainmark.data.arrays import load_arrays
from trainmark.data.check import check_dataset
from trainmark.data.formats import example, tfrecords
from trainmark.data.formats.crc32c import crc32c


def bitwise_crc(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def write_with_tensorflow(folder):
    import tensorflow as tf

    Path(folder).mkdir()
    for name, count in (
        ("train-00000-of-00002", 12),
        ("train-00001-of-00002", 13),
        ("validation-00000-of-00001", 7),
    ):
        with tf.io.TFRecordWriter(f"{folder}/{name}") as writer:
            for number in range(count):
                record = tf.train.Example()
                features, pixels = record.features.feature, photo(list(COLOURS)[number % 3], number)
                features["image/encoded"].bytes_list.value.append(
                    tf.io.encode_jpeg(np.asarray(pixels)).numpy()
                )
                features["image/class/label"].int64_list.value.append(1 + number % 3)
                features["image/object/bbox/xmin"].float_list.value.extend([0.1, 0.2])
                features["image/object/bbox/label"].int64_list.SetInParent()
                writer.write(record.SerializeToString())


def read_with_tensorflow(pattern):
    import tensorflow as tf

    keys = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }
    for record in tf.data.TFRecordDataset(sorted(map(str, Path().glob(pattern)))):
        features = tf.io.parse_single_example(record, keys)
        content = features["image/encoded"]
        yield (
            int(features["image/class/label"]),
            content.numpy(),
            tf.io.decode_image(content).numpy(),
        )


@given(st.integers(0, 700))
@for_example(16_384)
@for_example(16_385)
def test_the_checksum_equals_its_definition(size):
    content = np.random.default_rng(size).bytes(size)
    assert crc32c(content) == bitwise_crc(content)
    assert crc32c(b"123456789") == 0xE3069283


def test_tensorflow_accepts_the_checksum_of_a_large_record():
    import tensorflow as tf

    content = np.random.default_rng(0).bytes(3_000_001)
    Path("large").write_bytes(tfrecords.frame(content))
    assert [record.numpy() for record in tf.data.TFRecordDataset("large")] == [content]


@given(
    st.dictionaries(st.text(max_size=9), st.binary(max_size=300) | st.integers(-(2**63), 2**63 - 1))
)
def test_an_example_reads_back(features):
    assert example.decode(example.encode(features)) == features


@given(st.integers(0, 60), st.integers(0, 255))
def test_a_damaged_example_decodes_or_raises_value_error(position, byte):
    record = bytearray(example.encode({"image/encoded": b"x" * 20, "image/class/label": 300}))
    record[position] = byte
    with contextlib.suppress(ValueError):
        assert isinstance(example.decode(bytes(record)), dict)


@pytest.mark.slow
def test_tensorflows_shards_train_alike_in_all_four():
    write_with_tensorflow("shards")
    options = {"data": "shards", "epochs": 3, "batch_size": 8, "warmup": 0, "repeats": 1}
    results = trainmark.run("lenet", mode="loop,fit", **options)
    results = [result for result in results if result.status != "unsupported"]
    assert [(result.status, result.samples) for result in results] == [("ok", 3 * 24)] * 5
    for result in results:
        assert (result.workload.classes, result.accuracy) == (3, 1.0)
        assert result.loss.first == pytest.approx(results[1].loss.first, rel=1e-3)
        assert result.loss.epochs == pytest.approx(results[1].loss.epochs, abs=2e-3)
        assert 0 < result.input_wait_share < 1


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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_pack_leaves_no_shard(background, number):
    command = background("data", "pack", fashion_mnist(), "shards", "--shards=200")
    wait_until(lambda: len(list(Path("shards").glob(".*/train-*"))) > 2)
    command.process.send_signal(number)
    command.process.wait(60)
    left = [path.name for path in Path("shards").iterdir()]
    assert all(name.startswith(".packing") for name in left)
    assert len(left) == (number == signal.SIGKILL)
    assert "no data set" in cli("run", "lenet", "--data=shards").stderr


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
            lambda path: write_record(path, **{tfrecords.IMAGE: b"", tfrecords.LABEL: 0}),
            "count from 1",
        ),
    ],
)
def test_a_bad_shard_is_named(damage, message):
    write_with_tensorflow("shards")
    damage(Path("shards/train-00001-of-00002"))
    with pytest.raises(InputError, match=message):
        check_dataset(Path("shards"))
