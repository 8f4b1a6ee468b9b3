"""A file for each text, in its class's folder under each split's, as aclImdb's `train/pos`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from trainmark.data.corpus import Corpus, Passage, check_corpus, review_words, tokenize
from trainmark.data.dataset import SPLITS, Dataset
from trainmark.data.files import child_named, text_lines, visible_entries
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.text.text_files import plain_text, text_root
from trainmark.data.split_names import TESTING, is_aside
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

_SENTIMENTS = ("pos", "neg")


def recognises(path: Path) -> bool:
    train = child_named(text_root(path), "train") if path.is_dir() else None
    return bool(train and train.is_dir() and _classes(train))


def check(name: str, path: Path) -> Dataset:
    dataset, found = check_corpus(name, path, _corpus(path)), Findings(path)
    folders = _split_folders(path)
    found.class_names, read = _classes(folders[0]), []
    for split, folder in zip(SPLITS, folders, strict=False):
        for each in found.class_names:
            files = _review_files(folder, each)
            found.files[split] += files
            found.choices.append(len(files))
            read += [folder, files[0].parent]
    beside = (e for folder in [text_root(path), *folders] for e in visible_entries(folder))
    others = [Path(e.path) for e in beside if e.is_dir() and Path(e.path) not in read]
    found.leave_out(others, "no class of the training or the test split")
    return found.describe(dataset)


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(dataset.location))


def _split_folders(path: Path) -> list[Path]:
    root = text_root(path)
    return list(filter(None, [child_named(root, "train"), child_named(root, *TESTING)]))


def _classes(train: Path) -> Sequence[str]:
    """Text that lies beside the folders is the data, except in aclImdb."""
    names = [e.name for e in visible_entries(train) if e.is_dir() and _review_files(train, e.name)]
    names = [name for name in names if name.lower() != "unsup" and not is_aside(name)]
    if names and {*map(str.lower, names)} <= {*_SENTIMENTS}:
        return _SENTIMENTS
    is_labelled = {*names} & {*_SENTIMENTS} or not plain_text(train)
    return names if len(names) > 1 and is_labelled else ()


def _corpus(path: Path) -> Corpus:
    folders = _split_folders(path)
    classes = _classes(folders[0])
    train, *test = (partial(_reviews, folder, classes) for folder in folders)
    return Corpus("sentiment", train, test[0] if test else None, len(classes))


def _review_files(folder: Path, name: str) -> list[Path]:
    found = folder / name if (folder / name).is_dir() else child_named(folder, name.lower())
    entries = visible_entries(found) if found and found.is_dir() else []
    return [Path(entry.path) for entry in entries if entry.name.lower().endswith(".txt")]


def _reviews(folder: Path, classes: Sequence[str]) -> Iterator[Passage]:
    """The classes mixed evenly, so that any stretch that is held out has all."""
    placed = []
    for label, name in enumerate(classes):
        files = _review_files(folder, name)
        if not files:
            raise InputError(f"{folder} has no reviews in {name}/.")
        placed += [((index + 0.5) / len(files), label, file) for index, file in enumerate(files)]
    for _, label, file in sorted(placed):
        yield Passage(review_words(" ".join(text_lines(file))), label)
