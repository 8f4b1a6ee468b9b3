"""Files that hold more than their names say: chats, several splits, ids, headings and labels."""

import json
from pathlib import Path

import pytest

from support.datasets import write_files
from support.formats import jpeg
from support.shards import colours, counts, stored_rows, write_with_pyarrow
from trainmark.data.check import check_dataset
from trainmark.errors import InputError

SET = Path("set")


def write_lines(rows):
    write_files(SET, {"data.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})


def write_table(rows):
    write_with_pyarrow(SET / "data.parquet", rows)


each_writer = pytest.mark.parametrize("write", [write_lines, write_table])


@each_writer
@pytest.mark.parametrize(("column", "key"), [("messages", "content"), ("conversations", "value")])
def test_a_chat_is_its_messages_and_not_its_source(write, column, key):
    write([{"source": "flan", column: [{"role": "x", key: "a b"}, {"role": "y", key: "c"}]}] * 20)
    # Five tokens a row, with the ends of its lines.
    assert counts(check_dataset(SET)) == (95, 5, 5)


@each_writer
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "doc", "input_ids": [1, 2]}, "no column that is clearly the text"),
        ({"instruction": "a", "input": "", "output": "b"}, "'instruction', 'input', 'output'"),
    ],
)
def test_ids_are_no_text_and_instructions_no_translations(write, row, message):
    write([row] * 2)
    with pytest.raises(InputError, match=message):
        check_dataset(SET)


@each_writer
def test_a_column_divides_text_into_splits(write):
    splits = ["train", "test", "train", "val", "train", "val"]
    write([{"text": "a", "label": n % 2, "split": each} for n, each in enumerate(splits)])
    dataset = check_dataset(SET)
    assert counts(dataset) == (3, 2, 2)
    assert dataset.left_out == ("the rows of the split 'test': another split is read",)


def test_a_column_divides_images_into_splits():
    rows = colours(12)
    write_table([row | {"split": "train" if n % 4 else "test"} for n, row in enumerate(rows)])
    dataset = check_dataset(SET)
    assert counts(dataset) == (9, 3, 3)
    assert stored_rows(dataset) == [row for n, row in enumerate(rows) if n % 4]


def one_list(names):
    rows = "".join(f"{name} {n % 2}\n" for n, name in enumerate(names))
    return {f"images/{name}": jpeg() for name in names} | {"labels.txt": rows}


FILES = {
    "names that give the split": (
        one_list([*(f"train_{n}.jpg" for n in range(4)), "test_1.jpg", "test_2.jpg"]),
        (4, 2, 2),
    ),
    "one name like a split": (one_list(["train_1.jpg", "test_1.jpg", "car_1.jpg"]), (3, 0, 2)),
    "splits in JSON": (
        one_list(["1.jpg", "2.jpg"]) | {"splits.json": "{}"},
        (2, 0, 2),
        "splits.json may set some aside",
    ),
    "masks in each class": (
        {f"{c}/{kind}/{n}.jpg": jpeg() for c in "ab" for kind in ("images", "masks") for n in "12"},
        (4, 0, 2),
    ),
    "classes with the same folders": (
        {f"{c}/{time}/1.jpg": jpeg() for c in "ab" for time in ("day", "night")}
        | {"classes.txt": "a\nb\n"},
        (4, 0, 2),
    ),
    "splits of other names": (
        {"data.jsonl": '{"text": "a", "split": "train"}\n{"text": "a", "split": "holdout"}\n'},
        (4, 0, 3),
        "'train', 'holdout', and all are trained on",
    ),
    "a title with 'train'": (
        dict.fromkeys(["the_night_train.txt", "emma.txt"], "a\n" * 10),
        (19, 1, 3),
        "and not emma.txt",
    ),
    "pairs in a .txt file": ({"fra.txt": "a\tb\n" * 20}, (57, 3, 4), "end in .tsv"),
    "headings": ({"train.tsv": "en\tde\n" + "a\tb\n" * 20}, (19, 1, 3)),
    "ids": ({"pairs.tsv": "".join(f"{n}\ta\t9{n}\tb c\n" for n in range(20))}, (19, 1, 4)),
    "WMT's tests": (
        {
            f"{name}.{side}": "a\n" * n
            for name, n in [("train", 5), ("newstest2013", 2), ("newstest2014", 3)]
            for side in ("de", "en")
        },
        (5, 2, 3),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_set_is_read_as_it_is_meant_or_else_warned_of(name):
    files, expected, *warnings = FILES[name]
    write_files(SET, files)
    dataset = check_dataset(SET)
    assert counts(dataset) == expected
    assert all(part in whole for part, whole in zip(warnings, dataset.warnings, strict=True))


@pytest.mark.parametrize("header", ["", "sentence\tlabel\n"])
def test_labelled_text_is_no_translation_into_numbers(header):
    write_files(SET, {"train.tsv": header + "good film\t1\nbad film\t0\n" * 5})
    with pytest.raises(InputError, match="holds text with labels"):
        check_dataset(SET)
