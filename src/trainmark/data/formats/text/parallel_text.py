"""Sentences and their translations: a file for each language, or one of tab-separated pairs."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import some, text_lines, text_pieces
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.split_files import split_at
from trainmark.data.formats.text.languages import are_sides, is_pair, source_first
from trainmark.data.formats.text.text_files import candidates, is_binary, sort_text
from trainmark.data.split_names import TRAINING
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

# Any two letters at the end of a name, which need not be a language that is known.
_SUFFIXED = re.compile(r".+\.(src|source|tgt|trg|target|(?!md|py|sh|gz|pq)[a-z]{2})(?:\.txt)?")
_NOT_TEXT = re.compile(r".*\.(?:jsonl?|bin|idx|npy|pkl|py|sh|log|md|xml|sgm|ids?|csv)")
# With more files than this, only their suffixes are looked at.
_MOST_COMPARED = 200
_ROWS_SNIFFED = 100


def recognises(path: Path) -> bool:
    files = _files(path)
    if not files or not path.is_dir():
        return bool(files)
    # Pairs that are named for no split do not displace text that is named for training.
    named = [file for file in candidates(path) if split_at(file, path) in TRAINING]
    if any(file.suffix == ".txt" for file in named) and not {*named} & {*files}:
        return False
    train = [file for file in files if file in named] or files
    return len(train) > 1 or any(map(_is_tabbed, train))


def check(name: str, path: Path) -> Dataset:
    found = Findings(path)
    return found.describe(check_corpus(name, path, _corpus(found)))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(Findings(dataset.location)))


def _corpus(found: Findings) -> Corpus:
    sort_text(found, _files(found.path))
    train, test = (_sides(found, split, files) for split, files in found.files.items())
    found.files = {"train": train, "test": test}
    return Corpus(
        "translation", lambda: _pairs(found, train), (lambda: _pairs(found, test)) if test else None
    )


def _files(path: Path) -> list[Path]:
    """Those that hold pairs, or one side of them."""
    files = [file for file in candidates(path) if not _NOT_TEXT.fullmatch(_name(file))]
    chosen = {file for file in files if _is_tabbed(file)}
    if path.is_dir():
        chosen |= {file for file in files if _SUFFIXED.fullmatch(_name(file))}
    for pair in itertools.combinations(files if len(files) <= _MOST_COMPARED else (), 2):
        if {*pair} <= chosen or not (marks := _marks(*pair)) or not is_pair(*marks):
            continue
        # Running text in two languages has such names too, but not the same number of lines.
        if are_sides(*marks) or _are_equally_long(*pair):
            chosen.update(pair)
    return [file for file in sorted(chosen) if _is_tabbed(file) or not is_binary(file)]


def _sides(found: Findings, split: str, files: list[Path]) -> list[Path]:
    """One file of tab-separated pairs, or the source's file and then the target's."""
    sets = [[file] for file in files if _is_tabbed(file)]
    apart = [file for file in files if not _is_tabbed(file)]
    pairs = [list(pair) for pair in itertools.combinations(apart, 2)]
    if len(apart) != 2:
        pairs = [pair for pair in pairs if (marks := _marks(*pair)) and is_pair(*marks)]
    # A table beside one pair of files is another copy of them.
    sets = pairs or sets
    if split == "train" and (len(sets) != 1 or (len(apart) > 2 and not found.stated.train)):
        example = "PATTERN" if not sets else _pattern([found.name(file) for file in sets[0]])
        raise InputError(
            f"{found.path} should hold one pair of training files, not "
            f"{some(map(found.name, files), 8)}. To choose, {found.stated.advice(train=example)}."
        )
    chosen = sets[0] if sets else []
    found.leave_out([file for file in files if file not in chosen], f"not the {split} pair")
    if len(chosen) < 2:
        if split == "train":
            found.stated.refuse(
                ("source", "target"), f"{chosen[0]}, whose first column is the source"
            )
        return chosen
    marks = _marks(*chosen) or []
    if not (marks and is_pair(*marks)):
        marks = [_name(file).removesuffix(".txt").rpartition(".")[2] for file in chosen]
    source, target = source_first(*marks)
    if unknown := {found.stated.source, found.stated.target} - {*marks, None}:
        raise InputError(f"{found.stated.file}: {unknown.pop()!r} is not {source!r} or {target!r}.")
    if found.stated.source == target or found.stated.target == source:
        source = target
    return chosen if marks[0] == source else chosen[::-1]


def _marks(first: Path, second: Path) -> list[str] | None:
    """The one stretch of words in which two names differ, such as `src` and `tgt`."""
    ours, theirs = (re.split(r"([a-z]+)", _name(file)) for file in (first, second))
    if first.parent != second.parent:
        return None
    for end in (0, -1):
        while min(len(ours), len(theirs)) > 1 and ours[end] == theirs[end]:
            del ours[end], theirs[end]
    return ["".join(ours), "".join(theirs)]


def _pattern(names: list[str]) -> str:
    """One that matches these names, such as train.[de][en]."""
    if len({*map(len, names)}) > 1:
        return "PATTERN"
    letters = ("".join(dict.fromkeys(each)) for each in zip(*names, strict=True))
    return "".join(each if len(each) == 1 else f"[{each}]" for each in letters)


def _name(file: Path) -> str:
    return file.name.lower().removesuffix(".gz")


def _is_tabbed(file: Path) -> bool:
    return _name(file).endswith(".tsv")


def _are_equally_long(*files: Path) -> bool:
    if any(map(is_binary, files)):
        return False
    counts = {sum(bool(piece.strip()) for piece, _ in text_pieces(f, "\n")) for f in files}
    return len(counts) == 1


def _lines(file: Path) -> Iterator[str]:
    """A carriage return ends a line only in a file that ends none with a line feed."""
    first, _ = next(pieces := text_pieces(file, "\n"), ("", True))
    has_feeds = first.endswith("\n") and any(piece.strip() for piece, _ in pieces)
    return text_lines(file, "\n" if has_feeds else None)


def _pairs(found: Findings, sides: list[Path]) -> Iterator[Passage]:
    rows = _tabbed_pairs(*sides) if len(sides) == 1 else _aligned_rows(found, sides)
    for source, target, *_ in rows:
        yield Passage(split_words(source), translation=split_words(target))


def _tabbed_pairs(file: Path) -> Iterator[list[str]]:
    """Without a row of headings, and without columns of ids such as Tatoeba's."""
    first = list(itertools.islice(_tabbed_rows(file), _ROWS_SNIFFED))
    headings = [cell.strip().lower() for cell in first[0]] if first else []
    columns = list(zip(*first[1:], strict=False))
    numbers = [index for index, cells in enumerate(columns) if all(map(str.isdecimal, cells))]
    texts = [index for index in range(len(columns)) if index not in numbers]
    repeats = any(2 * len(set(columns[index])) < len(columns[index]) for index in numbers)
    if "label" in headings or (len(texts) == 1 and repeats):
        raise InputError(
            f"{file} holds text with labels, and a .tsv file is read as translations. Write it as "
            'JSON Lines, such as {"text": "...", "label": 0}, or as Parquet.'
        )
    source, target = texts[:2] if len(texts) > 1 else (0, 1)
    is_headed = (
        len(first) > 1 and target < len(headings) and is_pair(headings[source], headings[target])
    )
    rows = itertools.islice(_tabbed_rows(file), int(is_headed), None)
    return ([row[source], row[target]] if target < len(row) else row for row in rows)


def _tabbed_rows(file: Path) -> Iterator[list[str]]:
    for number, line in enumerate(_lines(file), 1):
        # With mixed line ends, a carriage return has a whole pair on each side of it.
        pieces = [piece for piece in line.split("\r") if piece.strip()]
        for row in pieces if all("\t" in piece for piece in pieces) else [line]:
            if "\t" not in row:
                raise InputError(f"{file}, line {number}: expected a source, a tab and a target.")
            yield row.split("\t")


def _aligned_rows(found: Findings, sides: list[Path]) -> Iterator[list[str]]:
    has_returns = False
    for number, lines in enumerate(itertools.zip_longest(*map(_lines, sides)), 1):
        if not any(lines):
            continue
        if None in lines:
            cause = " A carriage return within a line does not end it." * has_returns
            raise InputError(
                f"{sides[0]} and {sides[1]} differ in length: one ends at line {number - 1}.{cause}"
            )
        returns = ["\r" in line for line in lines]
        has_returns = has_returns or any(returns)
        if all(returns):
            found.warnings.append(
                f"{sides[0]} and {sides[1]} have carriage returns within the same lines, which "
                "were read as spaces. If they end sentences, change them to line feeds"
            )
        yield list(lines)
