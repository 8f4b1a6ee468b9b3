"""Running text, labelled text or translations in JSON Lines: an object to a line."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trainmark.data.corpus import Corpus, check_corpus, tokenize
from trainmark.data.dataset import Dataset
from trainmark.data.files import EXTENSION, text_pieces
from trainmark.data.formats.columns import CHAT, Columns, flattened, kinds_of
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.split_files import files_below, find_shards
from trainmark.data.formats.text.text_files import outweigh_plain_text
from trainmark.data.formats.text.text_tables import table_corpus
from trainmark.data.tokenized import Tokenized
from trainmark.errors import InputError

_NAME = re.compile(r".*\.(?:jsonl?|ndjson)(?:\.(?:gz|zstd?|bz2|xz))?", re.IGNORECASE | re.DOTALL)
_IMAGE_NAME = re.compile(rf"\S*{EXTENSION}", re.IGNORECASE)
_RECORDS_SNIFFED = 1000
_LONGEST_RECORD = 2**28


def recognises(path: Path) -> bool:
    return outweigh_plain_text(path, _files(path))


def check(name: str, path: Path) -> Dataset:
    found = find_shards(path, _files(path))
    return found.describe(check_corpus(name, path, _corpus(found)))


def open_tokens(dataset: Dataset) -> Tokenized:
    return tokenize(dataset, _corpus(find_shards(dataset.location, _files(dataset.location))))


def _files(path: Path) -> list[Path]:
    return list(filter(_has_lines, files_below(path, _NAME)))


def _has_lines(file: Path) -> bool:
    """`to_json` writes lines under the name `.json`, which settings and metadata have too."""
    if not file.name.lower().removesuffix(".gz").endswith(".json"):
        return True
    with suppress(InputError):
        return len(list(itertools.islice(_records(file), 2))) == 2
    return False


def _corpus(found: Findings) -> Corpus:
    records = itertools.chain.from_iterable(map(_records, found.files["train"]))
    first = (_without_file_names(each) for _, each in itertools.islice(records, _RECORDS_SNIFFED))
    return table_corpus(Columns(found, kinds_of(first)), _rows)


def _without_file_names(record: dict[str, object]) -> dict[str, object]:
    """A list of images is not text to train on."""
    return {
        name: [] if isinstance(value, str) and _IMAGE_NAME.fullmatch(value) else value
        for name, value in record.items()
    }


def _rows(file: Path, texts: Sequence[str], label: str | None) -> Iterator[Sequence[object]]:
    for number, record in _records(file):
        for name in texts:
            value = record.get(name, 0)
            if not (
                isinstance(value, str | None) or (isinstance(value, list) and CHAT.fullmatch(name))
            ):
                raise InputError(f"{file}, line {number}: expected text under {name!r}.")
        yield [record.get(name) for name in ([*texts, label] if label else texts)]


def _records(file: Path) -> Iterator[tuple[int, dict[str, object]]]:
    if file.suffix.lower() in (".zst", ".zstd", ".bz2", ".xz"):
        raise InputError(f"{file} is compressed, and not with gzip. Unpack it first.")
    number, line = 1, ""
    for piece, ends_line in text_pieces(file):
        line += piece
        if len(line) > _LONGEST_RECORD:
            raise InputError(f"{file}, line {number}: over {_LONGEST_RECORD:,} characters.")
        if ends_line:
            # Joined files have a byte order mark where each began.
            if line := line.strip().strip("\ufeff\x1a"):
                yield number, _parsed(line, f"{file}, line {number}")
            number, line = number + 1, ""


def _parsed(line: str, place: str) -> dict[str, object]:
    try:
        record = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too large or too deep")
        raise InputError(f"{place}: not valid JSON ({cause}). A line holds one object.") from None
    if not isinstance(record, dict):
        raise InputError(f'{place}: expected one object, such as {{"text": "..."}}.')
    return flattened(record)
