"""`trainmark.json` beside any format: each key takes effect, or is refused."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.datasets import idx_bytes, write_files
from support.formats import WRITERS, jpeg
from trainmark.data.check import check_dataset
from trainmark.data.formats import table
from trainmark.data.formats.stated import KEYS
from trainmark.data.image_sets import open_images
from trainmark.errors import InputError

SET = Path("set")
PHOTOS = {f"images/i{n}.jpg": jpeg() for n in range(6)}
PIXELS = np.zeros((6, 5, 5), np.uint8)


def state(folder=SET, **keys):
    write_files(folder, {"trainmark.json": json.dumps(keys)})


def follow_advice(message):
    text, file = re.search(r"put (\{.*\}) in (\S+json)", str(message)).groups()
    Path(file).write_text(text)


def trained(split="train"):
    images = open_images(check_dataset(SET))[split]
    return [images[index].label for index in range(len(images))]


def write_idx(folder, labels):
    kinds = {"images-idx3": PIXELS, "labels-idx1": np.array(labels, np.uint8)}
    for split in ("train", "t10k"):
        write_files(folder, {f"{split}-{k}-ubyte": idx_bytes(v) for k, v in kinds.items()})


def write_npz(folder, labels):
    folder.mkdir(parents=True)
    np.savez(folder / "set.npz", x_train=PIXELS, y_train=labels)


def listed(name, header, row):
    def write(folder, labels):
        rows = "".join(row.format(*each) for each in enumerate(labels))
        write_files(folder, PHOTOS | {name: header + rows})

    return write


def write_parquet(folder, labels):
    import pyarrow.parquet

    folder.mkdir(parents=True)
    columns = {"image": [jpeg()] * 6, "label": labels}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "train.parquet")


NUMBERED = {
    "idx": write_idx,
    "npz": write_npz,
    "list": listed("train.txt", "", "images/i{}.jpg {}\n"),
    "table": listed("train.csv", "id,label\n", "i{},{}\n"),
    "parquet": write_parquet,
}


@pytest.mark.parametrize("inner", ["", "raw", "a/b/c/d/e"])
@pytest.mark.parametrize("name", NUMBERED)
def test_the_first_label_is_guessed_alike_and_can_be_stated_beside_the_files(name, inner):
    NUMBERED[name](SET / inner, [1, 2, 3] * 2)
    guessed = check_dataset(SET)
    (warning,) = guessed.warnings
    assert "run from 1 to 3, so they are taken to count from 1" in warning
    follow_advice(warning)
    confirmed = check_dataset(SET)
    assert (confirmed.warnings, confirmed.fingerprint) == ((), guessed.fingerprint)
    assert trained() == [0, 1, 2] * 2
    Path(confirmed.stated_in).unlink()
    state(SET / inner, first_label=0)
    stated = check_dataset(SET)
    assert (stated.classes, stated.warnings, trained()) == (4, (), [1, 2, 3] * 2)
    assert stated.fingerprint != guessed.fingerprint


@pytest.mark.parametrize("name", ["idx", "npz", "list", "parquet"])
def test_a_gap_in_the_labels_is_mentioned_until_the_first_is_stated(name):
    NUMBERED[name](SET, [1, 2, 4] * 2)
    (warning,) = check_dataset(SET).warnings
    assert "count from 0, which makes 5 classes, but only 3 occur" in warning
    state(first_label=1)
    assert (check_dataset(SET).warnings, trained()) == ((), [0, 1, 3] * 2)


@pytest.mark.parametrize("name", ["idx", "npz", "list", "table"])
@pytest.mark.parametrize(("first", "message"), [(1, "has the label 0"), (-(2**40), "1,000,000")])
def test_a_first_label_that_the_labels_contradict_is_refused(name, first, message):
    NUMBERED[name](SET, [0, 1, 2] * 2)
    state(first_label=first)
    with pytest.raises(InputError, match=f"{message}.*set/trainmark.json"):
        check_dataset(SET)


def test_a_table_may_count_from_below_zero():
    NUMBERED["table"](SET, [-1, 1] * 3)
    state(first_label=-1)
    assert trained() == [0, 2] * 3


def test_a_test_table_may_count_the_class_folders_from_1():
    files = dict.fromkeys(["train/a/1.jpg", "train/b/2.jpg", "val/3.jpg", "val/4.jpg"], jpeg())
    write_files(SET, files | {"val.txt": "3.jpg 2\n4.jpg 1\n"})
    state(first_label=1)
    assert trained("test") == [1, 0]


TWO_LABELS = "".join(f"i{n},{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(6))


@pytest.mark.parametrize("name", ["train.csv", "meta/train.csv"])
@pytest.mark.parametrize(("header", "column"), [("id,colour,shape\n", "shape"), ("", 3)])
def test_the_column_of_labels_can_be_stated_by_heading_or_number(name, header, column):
    write_files(SET, PHOTOS | {name: header + TWO_LABELS})
    try:
        (advice,) = check_dataset(SET).warnings
    except InputError as error:
        advice = error
    follow_advice(advice)
    first = check_dataset(SET)
    assert (first.warnings, trained()) == ((), [0, 1] * 3)
    (SET / "trainmark.json").unlink()
    state((SET / name).parent, label=column)
    assert trained() == [0, 1, 2] * 2
    assert check_dataset(SET).fingerprint != first.fingerprint


def test_a_stated_column_overrules_class_folders_and_holds_for_the_test_table():
    names = [
        f"{split}/{kind}/{n}.jpg" for split in ("train", "val") for n, kind in enumerate("aab")
    ]
    rows = [f"{name},{name[-7]},{size}\n" for name, size in zip(names, "SLLLSL", strict=True)]
    tables = {"train.csv": rows[:3], "val.csv": rows[3:]}
    write_files(SET, dict.fromkeys(names, jpeg()))
    write_files(SET, {name: "".join(["file,label,size\n", *each]) for name, each in tables.items()})
    assert trained() == [0, 0, 1]
    state(label="size")
    assert (trained(), trained("test")) == ([1, 0, 0], [0, 1, 0])


def test_a_stated_column_may_be_in_a_table_beside_the_lists():
    lists = {"train.txt": "i0\ni1\ni2\ni3\n", "val.txt": "i4\ni5\n"}
    write_files(SET, PHOTOS | lists | {"traits.csv": "id,colour,shape\n" + TWO_LABELS})
    state(label="shape")
    assert (trained(), trained("test")) == ([0, 1, 2, 0], [1, 2])


def test_the_column_of_images_can_be_stated():
    rows = "".join(f"images/i{n}.jpg,crops/c{n}.jpg,{n % 2}\n" for n in range(6))
    crops = {f"crops/c{n}.jpg": jpeg() + b"\0" for n in range(6)}
    write_files(SET, PHOTOS | crops | {"train.csv": "image,crop,label\n" + rows})
    before = check_dataset(SET)
    state(image="crop")
    after = check_dataset(SET)
    assert open_images(after)["train"][1].name == "set/crops/c1.jpg"
    assert (trained(), after.fingerprint != before.fingerprint) == ([0, 1] * 3, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"label": "shap"},
            "no column 'shap' that can be the label. It has 'id', 'label', 'shape'",
        ),
        ({"label": "id"}, "no column 'id' that can be the label"),
        ({"image": "file"}, "no column 'file' that can be the image"),
        ({"label": None}, "Name a column"),
        ({"first_label": 1}, "whose labels are names"),
    ],
)
def test_what_a_table_cannot_give_is_refused(keys, message):
    write_files(SET, PHOTOS | {"train.csv": "id,label,shape\n" + TWO_LABELS})
    state(**keys)
    with pytest.raises(InputError, match=f"set/trainmark.json: .*{message}"):
        check_dataset(SET)


@pytest.mark.parametrize("inner", ["", "a/b/c/d/e"])
@pytest.mark.parametrize("name", WRITERS)
def test_no_format_ignores_a_key(name, inner):
    WRITERS[name](SET / inner)
    write_files(SET, {"sources.txt": "some words"} if inner else {})
    (found,) = (each for each in table.FORMATS if each.name == name)
    before = check_dataset(SET).fingerprint
    for key in KEYS:
        state(SET / inner, **{key: -1 if key == "first_label" else "absent"})
        try:
            dataset = check_dataset(SET)
        except InputError as error:
            message = str(error)
        else:
            assert key in found.heeds or "is not read" in dataset.warnings[-1]
            assert dataset.fingerprint != before or dataset.warnings, key
            continue
        assert "trainmark.json" in message, key


def test_a_wrong_key_is_named_before_the_doubt_that_it_was_meant_to_settle():
    write_files(SET, PHOTOS | {"train.csv": "id,colour,shape\n" + TWO_LABELS})
    state(target="shape")
    with pytest.raises(
        InputError, match=r"'target' does not apply.* only image, label, first_label"
    ):
        check_dataset(SET)


def test_patterns_count_from_the_folder_of_the_file():
    lines = {f"v1/data/{name}.jsonl": f'{{"text": "{name}"}}\n' for name in ("a b", "c", "train")}
    write_files(SET, lines)
    state(SET / "v1", train="data/a*", test="data/c*")
    dataset = check_dataset(SET)
    assert (dataset.count("train"), dataset.count("test")) == (3, 2)


def test_a_file_that_is_not_read_is_named_with_its_right_place():
    write_npz(SET / "a/b", [0, 1, 2] * 2)
    state(SET / "a/b/old", first_label=1)
    assert "set/a/b/old/trainmark.json is not read" in check_dataset(SET).warnings[0]
    state(first_label=0)
    with pytest.raises(InputError, match=r"Move it to set/a/b/trainmark\.json"):
        check_dataset(SET)


def test_two_files_for_the_same_data_are_refused():
    write_idx(SET / "raw", [1, 2, 3] * 2)
    state(first_label=0)
    state(SET / "raw", first_label=1)
    with pytest.raises(InputError, match="Keep only one"):
        check_dataset(SET)
