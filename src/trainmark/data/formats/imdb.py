"""aclImdb's reviews: a file for each, in `pos` and `neg` under each split's folder."""

import string
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import TEST_NAMES, child_named, text_lines, visible_entries
from trainmark.data.formats.text_files import text_root
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

_SENTIMENTS = ("pos", "neg")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def recognises(path: Path) -> bool:
    train = child_named(text_root(path), "train") if path.is_dir() else None
    if train is None or not train.is_dir():
        return False
    return any(_review_files(train, sentiment) for sentiment in _SENTIMENTS)


def check(name: str, path: Path) -> Dataset:
    return check_corpus(name, path, _corpus(path))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(dataset.location))


def _corpus(path: Path) -> Corpus:
    root = text_root(path)
    train, test = child_named(root, "train"), child_named(root, *TEST_NAMES)
    assert train
    return Corpus("sentiment", lambda: _reviews(train), (lambda: _reviews(test)) if test else None)


def _review_files(folder: Path, sentiment: str) -> list[Path]:
    found = child_named(folder, sentiment)
    entries = visible_entries(found) if found and found.is_dir() else []
    return [Path(entry.path) for entry in entries if entry.name.lower().endswith(".txt")]


def _reviews(folder: Path) -> Iterator[Passage]:
    """The two kinds mixed evenly, so that any stretch that is held out has both."""
    placed = []
    for label, sentiment in enumerate(_SENTIMENTS):
        files = _review_files(folder, sentiment)
        if not files:
            raise InputError(f"{folder} has no reviews in {sentiment}/.")
        placed += [((index + 0.5) / len(files), label, file) for index, file in enumerate(files)]
    for _, label, file in sorted(placed):
        text = " ".join(text_lines(file)).lower().replace("<br />", " ")
        yield Passage(split_words(text.translate(_NO_PUNCTUATION)), label)
