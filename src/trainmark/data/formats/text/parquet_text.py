"""Running text, labelled text or translations in Parquet."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from trainmark.data.corpus import Corpus, check_corpus, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.formats.columns import CHAT, Columns
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.shards import parquet
from trainmark.data.formats.split_files import files_below
from trainmark.data.formats.text.text_files import outweigh_plain_text
from trainmark.data.formats.text.text_tables import table_corpus
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError


def recognises(path: Path) -> bool:
    return outweigh_plain_text(path, list(files_below(path, parquet.NAME)))


def check(name: str, path: Path) -> Dataset:
    found = parquet.find(path)
    return found.describe(check_corpus(name, path, _corpus(found)))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(parquet.find(dataset.location)))


def _corpus(found: Findings) -> Corpus:
    columns = Columns(found, parquet.column_kinds(found.files["train"][0]))
    return table_corpus(columns, _rows, partial(parquet.declared_classes, found))


def _rows(file: Path, texts: Sequence[str], label: str | None) -> Iterator[Sequence[object]]:
    kinds = parquet.column_kinds(file)
    usable = [name for name, kind in kinds.items() if kind == "text" or CHAT.fullmatch(name)]
    if missing := [name for name in texts if name not in usable]:
        raise InputError(f"{file} has no column of text named {missing[0]!r}, as the others have.")
    return parquet.rows(file, [*texts, label] if label else texts)
