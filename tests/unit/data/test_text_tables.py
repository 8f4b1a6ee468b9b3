"""Text in Parquet and in JSON Lines, as Hugging Face's `datasets` writes them."""

import gzip
import json
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.datasets import write_files
from support.shards import counts, opened_text, write_json_lines, write_parquet, write_with_pyarrow
from trainmark import InputError
from trainmark.data.check import check_dataset

SET = Path("set")
WRITERS = {
    "parquet": write_parquet,
    "jsonl": write_json_lines,
    "json": partial(write_json_lines, ending="json"),
    "gzip": partial(write_json_lines, ending="jsonl.gz"),
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@each_writer
def test_running_text_has_the_tokens_of_a_text_file(write):
    texts = ["the café\u2028the cat\n\nthe", "", None]
    train, test = [{"text": text, "url": "x y"} for text in texts], [{"text": "cat"}] * 2
    write(SET, train=train, validation=test)
    write_files(SET, {"README.md": "about", "dataset_info.json": '{"name": "x"}'})
    dataset, text = opened_text(SET, 6)
    assert (dataset.task, counts(dataset)) == ("next-word", (7, 4, 5))
    assert text.batch("train", np.array([0]), 1).inputs.tolist() == [[2, 3, 2, 4, 1, 2]]
    assert dataset.left_out == ("columns 'url': trainmark reads only 'text'",)


@each_writer
@pytest.mark.parametrize("labels", [[2, 0, 1], ["sport", "arts", "news"]])
def test_labelled_text_has_as_many_classes_as_it_names(write, labels):
    texts = ["Fine, FINE film.", "film", "fine"]
    rows = [{"idx": n, "sentence": texts[n], "label": labels[n]} for n in range(3)]
    write(SET, train=rows, test=rows[:2])
    dataset, text = opened_text(SET, 4, words=100)
    inputs, found = text.batch("train", np.arange(3), 3)
    assert (dataset.task, counts(dataset), found.tolist()) == ("sentiment", (3, 2, 3), [2, 0, 1])
    assert inputs[0].tolist() == [2, 2, 3, -1]


@pytest.mark.parametrize("label", [lambda n: n // 100, lambda n: n % 2], ids=["sorted", "in turn"])
def test_in_place_of_a_hidden_test_split_both_classes_are_held_out(label):
    train = [{"text": "a", "label": label(number)} for number in range(200)]
    write_parquet(SET, ["neg", "pos"], train=train, test=[{"text": "b", "label": -1}])
    dataset, text = opened_text(SET, 4, words=100)
    assert (counts(dataset), dataset.class_names) == ((190, 10, 2), ("neg", "pos"))
    assert text.batch("test", text.test_order(), 10).labels.sum() == 5


@each_writer
@pytest.mark.parametrize(
    "row",
    [
        lambda french, english: {"id": "7", "translation": {"en": english, "fr": french}},
        lambda french, english: {"target": english, "source": french},
        lambda french, english: {"en": english, "fr": french},
    ],
)
def test_translations_are_pairs_with_english_as_the_target(write, row):
    write(SET, train=[row("le chat", "cat"), row("le", "cat sat")])
    inputs, labels = opened_text(SET, 2, 4)[1].batch("train", np.array([0, 1]), 2)
    assert inputs[:, 0].tolist() == [[2, 3, -1, -1], [2, -1, -1, -1]]
    assert labels.tolist() == [[2, 1, -1, -1], [2, 3, 1, -1]]


@pytest.mark.parametrize(
    ("row", "message", "stated", "task"),
    [
        (
            {"premise": "a", "hypothesis": "b", "label": 0},
            "'premise', 'hypothesis'",
            {"text": "premise"},
            "sentiment",
        ),
        (
            {"text": "a", "fine_label": 0, "coarse_label": 0},
            "be the label",
            {"label": None},
            "next-word",
        ),
        ({"question": "a", "answer": "b"}, "be the text", {"source": "question"}, "translation"),
        (
            {"translation": {"de": "a", "en": "b", "fr": "c"}},
            "be the source",
            {"source": "translation.de", "target": "translation.fr"},
            "translation",
        ),
        ({"text": "a", "label": 0.5}, "0.5, which is not one class", {"label": ""}, "next-word"),
    ],
)
def test_unclear_columns_are_refused_until_they_are_stated(row, message, stated, task):
    write_files(SET, {"train.jsonl": lines(row)})
    with pytest.raises(InputError, match=f"{message}.*in set/trainmark.json"):
        check_dataset(SET)
    write_files(SET, {"trainmark.json": json.dumps(stated)})
    assert check_dataset(SET).task == task


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n\n{"text": "b', "line 3: not valid JSON"),
        ('{"text": "a"}\n["b"]\n', "line 2: expected one object"),
        ('{"text": "a"}\n{"other": 1}\n', "line 2: expected text under 'text'"),
        (lines({"input_ids": [1, 2]}), "tokens in column .input_ids., and no text"),
        (lines({"file_name": "a.jpg", "label": 0}), "no column that is clearly the text"),
        (gzip.compress(lines(*[{"text": "a"}] * 9).encode(), mtime=0)[:-9], "is truncated"),
    ],
)
def test_a_bad_line_is_named(content, message):
    write_files(SET, {"train.jsonl": content})
    with pytest.raises(InputError, match=message):
        check_dataset(SET)


def test_json_lines_are_read_as_people_save_them_however_long():
    content = lines({"text": "a b"}, {"text": "c " * 600_000}).replace("\n", " \r\n")
    write_files(SET, {"train.jsonl": f"\ufeff{content}\r\n", "val.jsonl": lines({"text": "a"})})
    assert counts(check_dataset(SET)) == (600_004, 2, 5)


def test_labels_that_are_spelt_nearly_alike_are_one_class_or_are_mentioned():
    labels = ["café", "cafe\u0301 ", "tea", "Tea"]
    write_files(SET, {"train.jsonl": lines(*({"text": "a", "label": each} for each in labels))})
    dataset = check_dataset(SET)
    assert dataset.class_names == ("Tea", "café", "tea")
    assert dataset.warnings[0].startswith(
        "the labels 'Tea', 'tea' in set hardly differ, and are taken as different classes"
    )


def test_a_column_of_hashes_does_not_make_text_into_images():
    write_with_pyarrow(SET / "train.parquet", [{"text": "a b", "sha1": b"\0\1"}])
    assert check_dataset(SET).format == "parquet-text"


def test_text_beside_a_table_of_notes_is_still_the_data():
    write_files(SET, {"input.txt": "word " * 99, "log.jsonl": lines({"text": "x"})})
    assert check_dataset(SET).format == "text"
    write_files(SET, {"train.jsonl": lines({"text": "x"})})
    assert check_dataset(SET).format == "jsonl"


@pytest.mark.parametrize("row", [{}, {"label": 0}], ids=["running", "labelled"])
def test_a_large_corpus_keeps_its_tokens_out_of_memory(monkeypatch, row):
    text = " ".join(f"w{number % 7}" for number in range(1000))
    write_files(SET, {"train.jsonl": lines(*[row | {"text": text}] * 100)})
    chosen = np.array([0, 50, 90])
    in_memory = opened_text(SET, 16, words=9)[1].batch("train", chosen, 3)
    monkeypatch.setattr("trainmark.data.corpus._MOST_TOKENS_IN_MEMORY", 1500)
    tracemalloc.start()
    _, opened = opened_text(SET, 16, words=9)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 100_000, "a byte for each token"
    assert np.array_equal(opened.batch("train", chosen, 3).inputs, in_memory.inputs)
