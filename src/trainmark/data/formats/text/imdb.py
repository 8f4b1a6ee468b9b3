"""aclImdb's reviews: a file for each, in `pos` and `neg` under each split's folder."""

from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import Corpus, Passage, check_corpus, review_words, tokenize
from trainmark.data.dataset import SPLITS, Dataset
from trainmark.data.files import child_named, text_lines, visible_entries
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.text.text_files import text_root
from trainmark.data.split_names import TESTING
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

_SENTIMENTS = ("pos", "neg")


def recognises(path: Path) -> bool:
    train = child_named(text_root(path), "train") if path.is_dir() else None
    if train is None or not train.is_dir():
        return False
    return any(_review_files(train, sentiment) for sentiment in _SENTIMENTS)


def check(name: str, path: Path) -> Dataset:
    dataset, found = check_corpus(name, path, _corpus(path)), Findings(path)
    found.class_names, read = _SENTIMENTS, []
    for split, folder in zip(SPLITS, _split_folders(path), strict=True):
        for sentiment in _SENTIMENTS if folder else ():
            assert folder
            files = _review_files(folder, sentiment)
            found.files[split] += files
            found.choices.append(len(files))
            read += [folder, files[0].parent]
    beside = (e for folder in [text_root(path), *read[::4]] for e in visible_entries(folder))
    others = [Path(e.path) for e in beside if e.is_dir() and Path(e.path) not in read]
    found.leave_out(others, "not the pos or neg reviews of the training or the test split")
    return found.describe(dataset)


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(dataset.location))


def _split_folders(path: Path) -> tuple[Path | None, Path | None]:
    root = text_root(path)
    return child_named(root, "train"), child_named(root, *TESTING)


def _corpus(path: Path) -> Corpus:
    train, test = _split_folders(path)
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
        yield Passage(review_words(" ".join(text_lines(file))), label)
