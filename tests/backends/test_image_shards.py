"""Images in WebDataset and in Parquet, as those libraries write them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.datasets import COLOURS, write_files
from support.shards import (
    colours,
    counts,
    stored_rows,
    write_parquet,
    write_webdataset,
    write_with_pyarrow,
)
from trainmark import InputError
from trainmark.data.check import check_dataset
from trainmark.data.pack import pack

SET, NAMES = Path("set"), list(COLOURS)
TRAIN, TEST = colours(12), colours(4)


def relabelled(rows, label):
    return [row | {"label": label(row["label"])} for row in rows]


def tars(**options):
    return lambda: write_webdataset(SET, train=TRAIN, val=TEST, **options)


def plain_parquet(label, pattern="{}.parquet", **options):
    def write():
        for split, rows in (("train", TRAIN), ("val", TEST)):
            write_with_pyarrow(SET / pattern.format(split), relabelled(rows, label), **options)

    return write


def parquet_of_file_names():
    write_files("photos", {f"{n}.jpg": row["image"] for n, row in enumerate(TRAIN)})
    rows = [row | {"image": Path(f"photos/{n}.jpg").resolve()} for n, row in enumerate(TRAIN)]
    write_parquet(SET, train=rows, test=rows[:4])


def follow_advice(message):
    text, file = re.search(r"put (\{.*\}) in (\S+json)", str(message)).groups()
    Path(file).write_text(text)


LAYOUTS = {
    "cls": tars(),
    "gzip": tars(pattern="{split}-%06d.tar.gz"),
    "folders": tars(pattern="{split}/shard-%04d.tar"),
    "run together": tars(pattern="{split}set_%d.tar"),
    "timm": tars(pattern="imagenet1k-{split}-%04d.tar"),
    "json": tars(files=lambda row: {"jpeg": row["image"], "json": {"label": row["label"], "w": 9}}),
    "bare json": tars(files=lambda row: {"jpg": row["image"], "json": row["label"]}),
    "names": tars(files=lambda row: {"jpg": row["image"], "json": {"class": NAMES[row["label"]]}}),
    "cls and captions": tars(
        files=lambda row: {"jpg": row["image"], "cls": row["label"], "txt": "a", "json": {"w": 1}}
    ),
    "mixed formats": tars(
        files=lambda row: {"png" if row["label"] else "jpg": row["image"], "cls": row["label"]}
    ),
    "hub": lambda: write_parquet(SET, NAMES, per_group=5, train=TRAIN, validation=TEST),
    "file names": parquet_of_file_names,
    "bytes": plain_parquet(int, row_group_size=5, compression="zstd"),
    "strings": plain_parquet(NAMES.__getitem__, "default/{}/0000.parquet"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_image_comes_back_with_its_label(layout):
    LAYOUTS[layout]()
    dataset = check_dataset(SET)
    assert (counts(dataset), dataset.warnings) == ((12, 4, 3), ())
    assert (stored_rows(dataset), stored_rows(dataset, "test")) == (TRAIN, TEST)
    assert list(dataset.class_names) == (NAMES if layout in ("names", "hub", "strings") else [])


@pytest.mark.parametrize("layout", ["cls", "gzip", "hub"])
def test_a_pack_has_every_image_once(layout):
    LAYOUTS[layout]()
    pack(check_dataset(SET), Path("packed"), 2, 0, lambda: None)
    packed = stored_rows(check_dataset(Path("packed")))
    assert packed != TRAIN
    assert sorted(packed, key=TRAIN.index) == TRAIN


def test_declared_classes_count_though_unused_and_a_hidden_test_split_is_left_out():
    write_parquet(SET, [*NAMES, "grey"], train=TRAIN, test=relabelled(TEST, lambda _: -1))
    dataset = check_dataset(SET)
    assert (counts(dataset), dataset.warnings) == ((12, 0, 4), ())
    assert dataset.left_out[0].startswith("data/test-00000-of-00001.parquet: no labels")


def test_unlabelled_training_rows_are_left_out_and_that_is_said():
    write_parquet(SET, NAMES, 5, train=relabelled(TRAIN, [0, -1, 2].__getitem__))
    dataset = check_dataset(SET)
    assert stored_rows(dataset) == [row for row in TRAIN if row["label"] != 1]
    assert "4 of the 12 train samples" in dataset.warnings[0]


def test_labels_from_one_are_a_guess_until_they_are_stated():
    write_webdataset(SET, train=relabelled(TRAIN, lambda label: label + 1))
    guessed = check_dataset(SET)
    follow_advice(*guessed.warnings)
    stated = check_dataset(SET)
    assert (stored_rows(guessed), stored_rows(stated), stated.warnings) == (TRAIN, TRAIN, ())
    write_files(SET, {"trainmark.json": '\ufeff{"first_label": 0}\r\n'})
    assert check_dataset(SET).classes == 4
    assert check_dataset(SET).fingerprint != stated.fingerprint


def test_labels_that_are_mostly_gaps_are_mentioned():
    write_parquet(SET, train=relabelled(TRAIN, lambda label: 500 * label))
    (warning,) = check_dataset(SET).warnings
    assert "1,001 classes, but only 3 occur" in warning


def test_the_fingerprint_covers_images_that_parquet_only_names():
    parquet_of_file_names()
    before = check_dataset(SET).fingerprint
    write_files("photos", {"5.jpg": TRAIN[2]["image"]})
    assert check_dataset(SET).fingerprint != before


def two_labels():
    rows = [{"img": r["image"], "fine_label": r["label"], "coarse_label": 0} for r in TRAIN]
    write_parquet(SET, train=rows)


def two_images():
    write_parquet(SET, train=[{"a": r["image"], "b": b"", "label": r["label"]} for r in TRAIN])


def two_configurations():
    write_parquet(SET / "160px", train=TRAIN)
    write_parquet(SET / "320px", train=TEST)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (two_labels, "could be the label: 'fine_label', 'coarse_label'"),
        (two_images, "could be the image: 'a', 'b'"),
        (two_configurations, "several sets of training files: set/160px/data/train-.*320px"),
        (lambda: write_webdataset(SET, val=TRAIN), "no training files, only val-000000.tar"),
        (
            tars(files=lambda r: {"a.jpg": r["image"], "b.png": b"", "cls": r["label"]}),
            "could be the image: 'a.jpg', 'b.png'",
        ),
        (
            tars(files=lambda row: {"jpg": row["image"], "json": {"digit": row["label"]}}),
            r"no column that is clearly the label. It has 'json.digit' \(integer\)",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_advice_that_works(write, message):
    write()
    with pytest.raises(InputError, match=message) as refusal:
        check_dataset(SET)
    follow_advice(refusal.value)
    assert stored_rows(check_dataset(SET)) == TRAIN


def test_a_second_copy_of_a_shard_is_not_counted():
    write_webdataset(SET, train=TRAIN)
    write_webdataset(SET, "{split}-%06d.tar.gz", train=TRAIN)
    shutil.copy(SET / "train-000001.tar", SET / "train-000001 (1).tar")
    dataset = check_dataset(SET)
    assert stored_rows(dataset) == TRAIN
    assert "train-000001 (1).tar in set was taken for a copy" in dataset.warnings[0]


@pytest.mark.parametrize("layout", ["cls", "hub"])
def test_a_shard_that_is_named_is_trained_on_alone(layout):
    LAYOUTS[layout]()
    dataset = check_dataset(min(SET.rglob("val*")))
    assert (stored_rows(dataset), dataset.count("test")) == (TEST, 0)


def test_a_partial_download_says_what_it_lacks():
    write_with_pyarrow(SET / "train-00001-of-00003.parquet", TRAIN)
    assert "has 1 of the 3 shards" in check_dataset(SET).warnings[0]


@pytest.mark.parametrize("layout", ["cls", "gzip", "hub"])
@pytest.mark.parametrize("kept", [0.3, 0.6])
def test_a_shard_that_is_cut_short_is_named(layout, kept):
    LAYOUTS[layout]()
    shard = min(SET.rglob("train-*"))
    os.truncate(shard, int(shard.stat().st_size * kept))
    with pytest.raises(InputError, match=f"{shard.name} is truncated"):
        check_dataset(SET)


def test_a_tar_that_is_cut_between_its_files_is_not_taken_for_a_shorter_one():
    write_webdataset(SET, train=TRAIN[:5])
    shard = SET / "train-000000.tar"
    end = len(shard.read_bytes().rstrip(b"\0"))
    for size in range(512, end + 512, 512):
        write_files("cut", {"train-0.tar": shard.read_bytes()[:size]})
        with pytest.raises(InputError, match="truncated"):
            check_dataset(Path("cut"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train-0.tar.zst": "x"}, "not with gzip. Unpack"),
        ({"train.parquet": "version https://git-lfs"}, "git lfs pull"),
        ({"train.jsonl": "", "trainmark.json": '{"lable": "a"}'}, "Did you mean 'label'"),
        ({"train.jsonl": "", "trainmark.json": "{label: a}"}, "line 1: not valid JSON"),
        ({"train.jsonl": "", "trainmark.json": json.dumps({"train": "x*"})}, "matches none of"),
    ],
)
def test_bad_files_are_named(files, message):
    write_files(SET, files)
    with pytest.raises(InputError, match=message):
        check_dataset(SET)


def test_splits_that_number_their_classes_differently_are_refused():
    write_parquet(SET, NAMES, train=TRAIN)
    write_parquet(SET, NAMES[::-1], test=TEST)
    with pytest.raises(InputError, match="numbers its classes differently"):
        check_dataset(SET)


def test_without_pyarrow_the_extra_is_named(monkeypatch):
    write_parquet(SET, train=TRAIN)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="Install trainmark's 'parquet' extra"):
        check_dataset(SET)


@pytest.mark.parametrize("write", [write_webdataset, write_parquet])
def test_a_copy_has_the_fingerprint_and_other_images_do_not(write):
    write("set", train=TRAIN)
    shutil.copytree("set", "elsewhere/copy")
    write("other", train=[*TRAIN[3:], *TRAIN[:3]])
    ours, copy, other = (check_dataset(Path(p)) for p in ("set", "elsewhere/copy", "other"))
    assert ours.fingerprint == copy.fingerprint != other.fingerprint


def test_shards_may_repeat_the_class_and_name_the_split():
    def files(row):
        extra = {"label": row["label"], "split": "val" if row in colours(2) else "train"}
        return {"jpg": row["image"], "cls": row["label"], "json": extra}

    write_webdataset(SET, train=colours(6), files=files)
    dataset = check_dataset(SET)
    assert stored_rows(dataset) == colours(6)[2:]
    assert stored_rows(dataset, "test") == colours(2)
