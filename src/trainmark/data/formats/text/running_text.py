"""Running text, in one file or several, for predicting each next word."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import EOS, Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import some, text_pieces
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.text.text_files import plain_text, sort_text
from trainmark.data.tokenized import Tokenized

_LINES_SNIFFED = 20


def recognises(path: Path) -> bool:
    return bool(plain_text(path))


def check(name: str, path: Path) -> Dataset:
    found = Findings(path)
    dataset = check_corpus(name, path, _corpus(found))
    if tables := list(filter(_has_columns, found.files["train"])):
        found.warnings.append(
            f"the lines of {some(tables)} have columns, and all are read as running text. If they "
            "are sentences and their translations, rename the file to end in .tsv"
        )
    return found.describe(dataset)


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(Findings(dataset.location)))


def _corpus(found: Findings) -> Corpus:
    sort_text(found, plain_text(found.path))
    train, test = found.files.values()
    return Corpus("next-word", lambda: _lines(train), (lambda: _lines(test)) if test else None)


def _has_columns(file: Path) -> bool:
    first = itertools.islice(text_pieces(file), _LINES_SNIFFED)
    lines = [line.strip() for line, _ in first if line.strip()]
    return len(lines) > 2 and all("\t" in line for line in lines)


def _lines(files: list[Path]) -> Iterator[Passage]:
    for file in files:
        cut_word, is_blank = "", True
        for piece, ends_line in text_pieces(file):
            words = split_words(cut_word + piece)
            is_blank = is_blank and not words
            cut_word = "" if ends_line or piece[-1].isspace() else words.pop()
            yield Passage([*words, EOS] if ends_line and not is_blank else words)
            is_blank = is_blank or ends_line
