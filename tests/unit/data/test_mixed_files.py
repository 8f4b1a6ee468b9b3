"""Files that hold more than their names say: chats, several splits, ids, headings and labels."""

import io
import json
import tarfile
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
        ({"id": "doc", "input_ids": [1, 2]}, "tokens in column 'input_ids', and no text"),
        ({"id": "doc", "vector": [1, 2]}, '{"text": "COLUMN"}'),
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


def write_tar(keys, rows, name="shard-0.tar"):
    SET.mkdir(exist_ok=True)
    with tarfile.open(SET / name, "w:gz" if name.endswith("gz") else "w") as shard:
        for key, row in zip(keys, rows, strict=True):
            for ending, content in (("jpg", row["image"]), ("cls", b"%d" % row["label"])):
                member = tarfile.TarInfo(f"{key}.{ending}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("name", ["shard-0.tar", "shard-0.tar.gz"])
def test_keys_divide_a_shard_into_splits(name):
    rows = colours(12)
    write_tar([f"{'train' if n % 4 else 'val'}/{n}" for n in range(12)], rows, name)
    dataset = check_dataset(SET)
    assert stored_rows(dataset) == [row for n, row in enumerate(rows) if n % 4]
    assert (stored_rows(dataset, "test"), dataset.warnings) == (rows[::4], ())


def test_keys_of_which_only_some_name_splits_are_all_trained_on():
    write_tar(["car/0", "train/1", "test/2"], colours(3))
    dataset = check_dataset(SET)
    assert counts(dataset) == (3, 0, 3)
    assert "also hold samples of test" in dataset.warnings[0]


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: write_tar(range(len(rows)), rows),
        write_table,
        lambda rows: write_table([{"text": "a", "label": row["label"]} for row in rows]),
        lambda rows: write_lines({"text": "a", "label": row["label"]} for row in rows),
        lambda rows: write_files(SET, {"train.txt": "".join(f"{r['label']}\n" for r in rows)}),
    ],
)
def test_a_file_replaced_by_one_as_long_changes_the_fingerprint(write):
    found = []
    for rows in (colours(6), colours(6), colours(6)[::-1]):
        write(rows)
        found.append(check_dataset(SET).fingerprint)
    assert found[0] == found[1] != found[2]


def one_list(names):
    rows = "".join(f"{name} {n % 2}\n" for n, name in enumerate(names))
    return {f"images/{name}": jpeg() for name in names} | {"labels.txt": rows}


def partitions(numbers):
    rows = "".join(f"{n}.jpg,{n % 2},{each}\n" for n, each in enumerate(numbers))
    images = {f"images/{n}.jpg": jpeg() for n in range(len(numbers))}
    return images | {"labels.csv": "image,label,partition\n" + rows}


PATIENTS = {f"{p}/{c}/{p}.jpg": jpeg() for p in (8863, 8864, 8865) for c in "01"}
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
    "a misspelt split": (
        {
            "data.jsonl": "".join(
                f'{{"text": "a", "split": "{s}"}}\n' for s in ("train", "test", "tr")
            )
        },
        (2, 2, 3),
        "the split 'tr' are not read",
    ),
    "numbered splits of text": (
        {"data.jsonl": '{"text": "a", "partition": 0}\n{"text": "a", "partition": 1}\n'},
        (4, 0, 3),
        "'0', '1', and all are trained on",
    ),
    "CelebA's partitions": (partitions("0000112"), (4, 2, 2), "taken as train, val and test"),
    "patients' folders, listed": (
        PATIENTS | {"train.csv": "image,label\n" + "".join(f"{n},{n[5]}\n" for n in PATIENTS)},
        (6, 0, 2),
    ),
    "titles with 'train' and 'test'": (
        dict.fromkeys(["the_night_train.txt", "the_test_of_time.txt", "emma.txt"], "a\n" * 10),
        (57, 3, 3),
        "taken for a title",
    ),
    "long names of one set": (
        {"TinyStoriesV2-train.txt": "a\n" * 9, "TinyStories-valid.txt": "a\n", "notes.txt": "b"},
        (18, 2, 3),
    ),
    "a folder of texts for each class": (
        {f"train/{c}/{n}.txt": "a" for c in ("C", "Go", "java") for n in "12"}
        | {f"test/{c}/1.txt": "a" for c in ("C", "Go", "java")},
        (6, 3, 3),
    ),
    "a short name with 'train'": (
        dict.fromkeys(["night_train.txt", "emma.txt"], "a\n" * 10),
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


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (partitions("001122"), "no training images, but only '0', '1', '2'"),
        (PATIENTS, r"If they are 0, 1, list the images in set/train\.csv"),
        (dict.fromkeys(["test.csv", "train.csv"], "text,label\na,1\n"), r"csv\('set/train.csv'\)"),
        ({"data.json": '[{"text": "a"}]'}, "set/data.json is JSON, but not JSON Lines"),
        ({"train/data-0.arrow": b"\xff\0", "train/state.json": "{}"}, "data-0.arrow is Arrow"),
    ],
)
def test_a_refusal_says_what_was_found_and_what_to_do(files, message):
    write_files(SET, files)
    with pytest.raises(InputError, match=message):
        check_dataset(SET)
