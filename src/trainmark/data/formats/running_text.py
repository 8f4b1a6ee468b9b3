"""Running text, in one file or several, for predicting each next word."""

from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import EOS, Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import text_pieces
from trainmark.data.formats.text_files import split_files
from trainmark.data.tokenized import Tokenized

_TEXT_SUFFIXES = (".txt", ".text", ".tokens", ".raw", ".md")


def recognises(path: Path) -> bool:
    train, _ = split_files(path)
    return any(map(_is_text, train))


def check(name: str, path: Path) -> Dataset:
    return check_corpus(name, path, _corpus(path))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(dataset.location))


def _corpus(path: Path) -> Corpus:
    train, test = (list(filter(_is_text, files)) for files in split_files(path))
    return Corpus("next-word", lambda: _lines(train), (lambda: _lines(test)) if test else None)


def _is_text(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES) or not file.suffix


def _lines(files: list[Path]) -> Iterator[Passage]:
    for file in files:
        cut_word, is_blank = "", True
        for piece, ends_line in text_pieces(file):
            words = split_words(cut_word + piece)
            is_blank = is_blank and not words
            cut_word = "" if ends_line or piece[-1].isspace() else words.pop()
            yield Passage([*words, EOS] if ends_line and not is_blank else words)
            is_blank = is_blank or ends_line
