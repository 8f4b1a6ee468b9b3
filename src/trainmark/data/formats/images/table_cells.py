"""The rows of a list or table as cells, in each of the ways that its lines may be divided."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.files import EXTENSION, plain_text, text_pieces
from trainmark.errors import InputError

# A dialect is one of these, or the character between the cells.
PAIRS, SPACES, NAME_FIRST = "pairs", "spaces", "name first"
_LINES, _JSON, _BY_ID = "lines", "json", "by id"

_PAIR = re.compile(
    rf"""["']?(.+{EXTENSION})["']?[\s,;]+["']?(\d{{1,9}})["']?[\s,;]*""", re.IGNORECASE
)
_NAME_AND_REST = re.compile(rf"""["']?(.+?{EXTENSION})["']?\s+(.*)""", re.IGNORECASE)
_SAMPLED_ROWS = 500

# With the number of their line.
Cells = tuple[int, list[str]]


def dialects_of(path: Path) -> list[str]:
    if path.suffix.lower() == ".jsonl":
        return [_JSON]
    if path.name == "images.txt" and path.with_name("train_test_split.txt").is_file():
        return [_BY_ID]
    lines = [cells[0] for _, cells in first_rows(path, _LINES)[:20]]
    named = next((line for line in lines if re.search(EXTENSION, line, re.IGNORECASE)), "")
    pairs = [PAIRS] if _PAIR.fullmatch(named) else []
    marks = [mark for mark in ",\t;|" if any(mark in line for line in lines)]
    return [*pairs, *marks, SPACES, NAME_FIRST, _LINES]


def first_rows(path: Path, dialect: str) -> list[Cells]:
    rows: list[Cells] = []
    try:
        rows.extend(itertools.islice(read_cells(path, dialect), _SAMPLED_ROWS))
    except InputError:  # If this is the table to read, reading it says so again.
        return rows
    return rows


def fault_in(path: Path) -> str | None:
    """What keeps its first rows from being read."""
    try:
        list(itertools.islice(read_cells(path, dialects_of(path)[-1]), _SAMPLED_ROWS))
    except InputError as error:
        return str(error)
    return None


def read_cells(path: Path, dialect: str) -> Iterator[Cells]:
    if dialect == _BY_ID:
        yield from _joined_by_id(path)
    elif dialect == _JSON:
        yield from _json_cells(path)
    elif len(dialect) > 1:
        for number, line in enumerate(_lines(path), 1):
            if line.strip(",; \t\n"):
                yield number, _split_line(line.strip(), dialect)
    else:
        reader = csv.reader(_lines(path), delimiter=dialect, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _lines(path: Path) -> Iterator[str]:
    """Comments are left blank, so that the other lines keep their numbers."""
    for piece, ends_line in text_pieces(path):
        if not ends_line or len(piece) > csv.field_size_limit():
            raise InputError(f"{path} has a line of over {csv.field_size_limit():,} characters.")
        yield "\n" if piece.lstrip().startswith("#") else plain_text(piece)


def _split_line(line: str, dialect: str) -> list[str]:
    if dialect == SPACES:
        return line.split()
    if dialect == PAIRS and (pair := _PAIR.fullmatch(line)):
        return list(pair.groups())
    if dialect == NAME_FIRST and (match := _NAME_AND_REST.fullmatch(line)):
        return [match[1], *match[2].split()]
    return [line]


def _json_cells(path: Path) -> Iterator[Cells]:
    keys: list[str] = []
    for number, (line,) in read_cells(path, _LINES):
        try:
            row = {**json.loads(line)}
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{path}, line {number}: expected one JSON object.") from None
        if not keys:
            yield 0, (keys := list(row))
        yield number, ["" if row.get(key) is None else str(row[key]).strip() for key in keys]


def _joined_by_id(path: Path) -> Iterator[Cells]:
    """CUB-200 and NABirds have a file for each column, whose lines start with the image's id."""
    files = {"is_train": "train_test_split.txt", "label": "image_class_labels.txt"}
    columns = {
        heading: {cells[0]: cells[-1] for _, cells in read_cells(path.with_name(name), SPACES)}
        for heading, name in files.items()
        if path.with_name(name).is_file()
    }
    yield 0, ["image", *columns]
    for number, (line,) in read_cells(path, _LINES):
        key, *name = line.split(maxsplit=1)
        yield number, ["".join(name), *(column.get(key, "") for column in columns.values())]
