"""Running text, in one file or several, for predicting each next word."""

from collections.abc import Iterator
from pathlib import Path

from trainmark.data.corpus import EOS, Corpus, Passage, check_corpus, split_words, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import text_pieces
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.text.text_files import plain_text, sort_text
from trainmark.data.tokenized import Tokenized


def recognises(path: Path) -> bool:
    return bool(plain_text(path))


def check(name: str, path: Path) -> Dataset:
    found = Findings(path)
    return found.describe(check_corpus(name, path, _corpus(found)))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(Findings(dataset.location)))


def _corpus(found: Findings) -> Corpus:
    sort_text(found, plain_text(found.path))
    train, test = found.files.values()
    return Corpus("next-word", lambda: _lines(train), (lambda: _lines(test)) if test else None)


def _lines(files: list[Path]) -> Iterator[Passage]:
    for file in files:
        cut_word, is_blank = "", True
        for piece, ends_line in text_pieces(file):
            words = split_words(cut_word + piece)
            is_blank = is_blank and not words
            cut_word = "" if ends_line or piece[-1].isspace() else words.pop()
            yield Passage([*words, EOS] if ends_line and not is_blank else words)
            is_blank = is_blank or ends_line
