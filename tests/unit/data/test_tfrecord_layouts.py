"""TFRecords with other keys, label bases and names than ImageNet's."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.datasets import write_files
from support.shards import colours, counts, stored_rows
from trainmark import InputError
from trainmark.data.check import check_dataset
from trainmark.data.formats.shards import example, tfrecords

SET, ROWS = Path("set"), colours(6)


def shard(image="image", label="label", first=0, **others):
    features = ({image: row["image"], label: row["label"] + first, **others} for row in ROWS)
    return b"".join(tfrecords.frame(example.encode(each)) for each in features)


@pytest.mark.parametrize(
    ("image", "label", "first", "warns"),
    [
        ("image/encoded", "image/class/label", 1, False),
        ("image/encoded", "image/class/label", 0, False),
        ("image/encoded", "image/label", 0, False),
        ("image_raw", "label", 0, False),
        ("image", "class", 0, False),
        ("jpeg", "target", 0, False),
        ("image", "label", 1, True),
    ],
)
def test_labels_count_from_zero_whatever_is_stored(image, label, first, warns):
    content = shard(image, label, first, image_name=b"a.jpg", height=44)
    write_files(SET, {"train.tfrecord": content, "val.tfrecord": content})
    dataset = check_dataset(SET)
    assert (counts(dataset), stored_rows(dataset)) == ((6, 6, 3), ROWS)
    advice = 'put {"first_label": 1} in set/trainmark.json'
    assert [advice in warning for warning in dataset.warnings] == [True] * warns


def test_a_stated_base_is_not_guessed():
    write_files(SET, {"train.tfrecord": shard(first=1), "trainmark.json": '{"first_label": 0}'})
    dataset = check_dataset(SET)
    assert (dataset.classes, stored_rows(dataset)[0]["label"], dataset.warnings) == (4, 1, ())


def test_a_zero_beyond_the_checked_records_is_never_taken_for_another_class(monkeypatch):
    for module in ("formats.shards.tfrecords", "image_check"):
        monkeypatch.setattr(f"trainmark.data.{module}.IMAGES_CHECKED", 2)
    write_files(SET, {"train.tfrecord": shard(first=1) + shard()})
    with pytest.raises(InputError, match=r'record 7, has the label 0.*"first_label": 0'):
        stored_rows(check_dataset(SET))


@pytest.mark.parametrize(
    "features",
    [
        {"featuresDict": {"features": {"label": {"classLabel": {"numClasses": "5"}}}}},
        {"content": {"label": {"content": {"num_classes": 5}}}},
    ],
)
def test_tfds_declares_its_classes_and_hides_its_test_labels(features):
    write_files(
        SET / "pets/3.0.0",
        {
            "pets-train.tfrecord-00000-of-00001": shard(first=1, coarse_label=0),
            "pets-test.tfrecord-00000-of-00001": shard(label="other"),
            "features.json": json.dumps(features),
            "label.labels.txt": "a\nb\nc\nd\ne\n",
        },
    )
    dataset = check_dataset(SET)
    assert (counts(dataset), dataset.class_names, dataset.warnings) == ((6, 0, 5), (*"abcde",), ())
    assert stored_rows(dataset)[0]["label"] == 1
    assert "pets-test.tfrecord-00000-of-00001: no labels" in dataset.left_out[-1]


def test_kaggles_folders_name_the_splits():
    names = ["train/00-192x192-6", "train/01-192x192-6", "val/00-192x192-6", "test/00-192x192-6"]
    write_files(SET, {f"{name}.tfrec": shard(label="class") for name in names})
    dataset = check_dataset(SET)
    assert counts(dataset) == (12, 6, 3)
    assert dataset.fingerprint == check_dataset(shutil.copytree(SET, Path("copy"))).fingerprint
    write_files("copy", {"val/00-192x192-6.tfrec": shard(label="class", first=1)})
    assert dataset.fingerprint != check_dataset(Path("copy")).fingerprint


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
def test_bare_pixels_are_shaped_by_their_height_and_width(shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    record = example.encode({"image_raw": pixels.tobytes(), "height": 4, "width": 6, "label": 0})
    write_files(SET, {"train.tfrecords": tfrecords.frame(record)})
    (row,) = stored_rows(check_dataset(SET))
    assert np.array_equal(Image.open(io.BytesIO(row["image"])), pixels)


def test_two_possible_labels_are_refused_until_one_is_stated():
    write_files(SET, {"train.tfrecord": shard(label="class", target=0)})
    with pytest.raises(InputError, match="could be the label: 'class', 'target'"):
        check_dataset(SET)
    write_files(SET, {"trainmark.json": '{"label": "class"}'})
    assert stored_rows(check_dataset(SET)) == ROWS


def test_a_one_hot_label_is_not_read_as_its_first_value():
    # As long as the three packed values that take its place.
    record = example.encode({"image": ROWS[0]["image"], "label": 2**14})
    record = record.removesuffix(b"\x80\x80\x01") + b"\0\1\0"
    write_files(SET, {"train.tfrecord": tfrecords.frame(record)})
    with pytest.raises(InputError, match="must have one whole number under 'label'"):
        check_dataset(SET)
