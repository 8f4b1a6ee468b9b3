"""Text data sets as rows of words: running text, aclImdb's reviews, and parallel text."""

import itertools
import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from trainmark.data.dataset import Split
from trainmark.data.files import TEST_NAMES, child_named, text_lines, text_pieces, visible_entries
from trainmark.errors import InputError
from trainmark.schema.case import Task

END = "<eos>"
_SENTIMENTS = ("pos", "neg")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_TEXT_SUFFIXES = (".txt", ".text", ".tokens", ".raw", ".md")
_SOURCES, _TARGETS = ("src", "source"), ("tgt", "trg", "target", "en")
_SIDE = re.compile(rf"(.+)\.({'|'.join(_SOURCES + _TARGETS)}|(?!md|py|sh|gz)[a-z]{{2}})(\.txt)?")


class Row(NamedTuple):
    words: list[str]
    label: int = 0
    translation: list[str] | None = None


class Corpus(NamedTuple):
    format: str
    task: Task
    train: Callable[[], Iterator[Row]]
    # Where there is none, the end of the training data is held out.
    test: Callable[[], Iterator[Row]] | None


def find_corpus(path: Path) -> Corpus | None:
    if not path.is_dir():
        return _from_files({"train": [path]})
    path = child_named(path, "aclimdb") or path
    train, test = child_named(path, "train"), child_named(path, *TEST_NAMES)
    if train and train.is_dir() and any(_review_files(train, kind) for kind in _SENTIMENTS):
        return Corpus(
            "imdb", "sentiment", lambda: _reviews(train), (lambda: _reviews(test)) if test else None
        )
    files = [
        Path(entry.path)
        for entry in visible_entries(path)
        if entry.is_file() and not re.match(r"readme|licen[cs]e|vocab", entry.name.lower())
        # Penn Treebank comes with a second copy that is spelt out in characters.
        if ".char." not in entry.name
    ]
    named = {name: [f for f in files if name in _name_parts(f)] for name in ("train", *TEST_NAMES)}
    test_files = next((named[name] for name in TEST_NAMES if named[name]), [])
    return _from_files(
        {"train": named["train"], "test": test_files} if named["train"] else {"train": files}
    )


def _name_parts(file: Path) -> list[str]:
    return re.split(r"[-_.]", file.name.lower())


def _from_files(files: dict[Split, list[Path]]) -> Corpus | None:
    train, test = files["train"], files.get("test", [])
    if _sides(train):
        return Corpus(
            "parallel-text",
            "translation",
            lambda: _pairs(train),
            (lambda: _pairs(test)) if _sides(test) else None,
        )
    train, test = ([file for file in each if _is_text(file)] for each in (train, test))
    if not train:
        return None
    return Corpus(
        "text", "next-word", lambda: _lines(train), (lambda: _lines(test)) if test else None
    )


def _is_text(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES) or not file.suffix


def _sides(files: list[Path]) -> list[Path]:
    """One file of tab-separated pairs, or the source's file and then the target's."""
    tabbed = [file for file in files if file.suffix.lower() == ".tsv"]
    sides = {file: m[2] for file in files if (m := _SIDE.fullmatch(file.name.lower()))}
    if len(sides) > 2 or len(tabbed) > 1:
        names = ", ".join(file.name for file in [*sides, *tabbed])
        raise InputError(f"{files[0].parent} should hold one pair of training files, not {names}.")
    if len(sides) < 2:
        return tabbed
    return sorted(sides, key=lambda file: (sides[file] in _TARGETS) - (sides[file] in _SOURCES))


def _words(line: str) -> list[str]:
    return unicodedata.normalize("NFC", line).split()


def _lines(files: list[Path]) -> Iterator[Row]:
    for file in files:
        cut_word, is_blank = "", True
        for piece, ends_line in text_pieces(file):
            words = _words(cut_word + piece)
            is_blank = is_blank and not words
            cut_word = "" if ends_line or piece[-1].isspace() else words.pop()
            yield Row([*words, END] if ends_line and not is_blank else words)
            is_blank = is_blank or ends_line


def _pairs(files: list[Path]) -> Iterator[Row]:
    sides = _sides(files)
    for number, lines in enumerate(itertools.zip_longest(*map(text_lines, sides)), 1):
        if not any(lines):
            continue
        if None in lines:
            raise InputError(
                f"{sides[0]} and {sides[1]} differ in length: one ends at line {number - 1}."
            )
        columns = lines if len(lines) == 2 else lines[0].split("\t")
        if len(columns) < 2:
            raise InputError(f"{sides[0]}, line {number}: expected a source, a tab and a target.")
        yield Row(_words(columns[0]), translation=_words(columns[1]))


def _review_files(folder: Path, sentiment: str) -> list[Path]:
    found = child_named(folder, sentiment)
    entries = visible_entries(found) if found and found.is_dir() else []
    return [Path(entry.path) for entry in entries if entry.name.lower().endswith(".txt")]


def _reviews(folder: Path) -> Iterator[Row]:
    """The two kinds mixed evenly, so that any stretch that is held out has both."""
    placed = []
    for label, sentiment in enumerate(_SENTIMENTS):
        files = _review_files(folder, sentiment)
        if not files:
            raise InputError(f"{folder} has no reviews in {sentiment}/.")
        placed += [((index + 0.5) / len(files), label, file) for index, file in enumerate(files)]
    for _, label, file in sorted(placed):
        text = " ".join(text_lines(file)).lower().replace("<br />", " ")
        yield Row(_words(text.translate(_NO_PUNCTUATION)), label)
