"""Sentences and their translations: a file for each language, or one of tab-separated pairs."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import text_lines
from trainmark.data.formats.text_files import split_files
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

_SOURCES, _TARGETS = ("src", "source"), ("tgt", "trg", "target", "en")
_SIDE = re.compile(rf"(.+)\.({'|'.join(_SOURCES + _TARGETS)}|(?!md|py|sh|gz)[a-z]{{2}})(\.txt)?")


def recognises(path: Path) -> bool:
    train, _ = split_files(path)
    return bool(_sides(train))


def check(name: str, path: Path) -> Dataset:
    return check_corpus(name, path, _corpus(path))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(dataset.location))


def _corpus(path: Path) -> Corpus:
    train, test = split_files(path)
    return Corpus(
        "translation", lambda: _pairs(train), (lambda: _pairs(test)) if _sides(test) else None
    )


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


def _pairs(files: list[Path]) -> Iterator[Passage]:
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
        yield Passage(split_words(columns[0]), translation=split_words(columns[1]))
