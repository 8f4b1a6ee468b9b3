"""Reading text, and making batches of it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.datasets import write_files, write_reviews
from trainmark import InputError
from trainmark.data.check import check_dataset
from trainmark.data.text import Text

# <unk> is 0 and <eos> is 1; then come the words, the most frequent first.
CLEAN = " the café the cat \n\n the <unk>\n"
NUMBERS = [2, 3, 2, 4, 1, 2, 0, 1]


def opened(path, *shape, **changes):
    dataset = replace(check_dataset(Path(path)), input_shape=shape, **changes)
    return dataset, Text(dataset)


@pytest.mark.parametrize(
    "content",
    [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-16"), CLEAN.encode("cp1252")],
    ids=["clean", "windows", "utf-16", "cp1252"],
)
def test_penn_treebank_becomes_rows_of_next_words(content):
    files = {"ptb.train.txt": content, "ptb.valid.txt": "café dog cat", "ptb.test.txt": "unused"}
    write_files("set", files | {"ptb.char.train.txt": "t h e", "README": "about"})
    dataset, text = opened("set", 3)
    assert (dataset.classes, dataset.samples("train"), dataset.samples("test")) == (5, 2, 1)
    inputs, labels = text.batch("train", np.array([0, 1]), 2)
    assert (inputs.ravel().tolist(), labels.ravel().tolist()) == (NUMBERS[:6], NUMBERS[1:7])
    assert text.batch("test", np.array([0]), 2).labels.tolist() == [[0, 4, 1], [-1, -1, -1]]


def test_plain_text_holds_out_its_end_and_rare_words_become_unknown():
    write_files(".", {"book.txt": "a a b " * 333})
    dataset, text = opened("book.txt", 3, classes=3)
    assert (dataset.count("train"), dataset.count("test")) == (950, 50)
    assert text.batch("train", np.array([0]), 1).inputs.tolist() == [[2, 2, 0]]


def test_reviews_are_cleaned_cut_and_padded_to_a_bucket():
    train = {"pos/1.txt": "Fine,<br />FINE film.", "neg/2.txt": "", "neg/3.TXT": "fine " * 99}
    write_files("set/aclImdb/train", train | {"unsup/4.txt": "unused"})
    _, text = opened("set", 16, words=100)
    inputs, labels = text.batch("train", np.array([1, 0]), 2)
    assert (inputs.tolist(), labels.tolist()) == ([[2, 2, 3, -1], [0, -1, -1, -1]], [0, 1])
    assert text.batch("train", np.array([2]), 1).inputs.tolist() == [[2] * 16]


@pytest.mark.parametrize(
    "files",
    [
        {"train.fr": "le chat\nle\n", "train.en": "cat\ncat sat\n", "vocab.fr": "x"},
        {"train.src": "le chat\r\n\r\nle", "train.tgt": "cat\r\n\r\ncat sat\r\n\r\n"},
        {"pairs.tsv": "le chat\tcat\nle\tcat sat\tcredit\n"},
    ],
)
def test_parallel_text_shows_the_decoder_the_words_before(files):
    write_files("set", files)
    inputs, labels = opened("set", 2, 4)[1].batch("train", np.array([0, 1]), 2)
    assert inputs[:, 0].tolist() == [[2, 3, -1, -1], [2, -1, -1, -1]]
    assert inputs[:, 1].tolist() == [[1, 2, -1, -1], [1, 2, 3, -1]]
    assert labels.tolist() == [[2, 1, -1, -1], [2, 3, 1, -1]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.fr": "a\nb\n", "train.en": "a\n"}, "differ in length: one ends at line 1"),
        ({"train.tsv": "a\tb\nc\n"}, "train.tsv, line 2"),
        ({"train.txt": "\n \n"}, "holds no text"),
        ({"train.txt": b"\x89PNG\0\0"}, "is not a text file"),
        ({"train/pos/1.txt": "good"}, "no reviews in neg/"),
    ],
)
def test_bad_text_is_named(files, message):
    write_files("set", files)
    with pytest.raises(InputError, match=message):
        check_dataset(Path("set"))


def test_held_out_reviews_are_of_both_kinds():
    write_reviews("set", 40)
    shutil.rmtree("set/test")
    _, text = opened("set", 16, words=100)
    assert sorted(text.batch("test", text.test_order(), 4).labels) == [0, 0, 1, 1]


def test_one_enormous_line_is_read_in_pieces_without_cutting_a_word():
    write_files(".", {"train.txt": "abcdef " * 400_000})
    dataset = check_dataset(Path())
    assert (dataset.classes, dataset.count("train") + dataset.count("test")) == (3, 400_001)
