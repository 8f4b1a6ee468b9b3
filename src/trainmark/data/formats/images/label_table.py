"""A list or table that names images, and which of its columns give their labels and splits."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from trainmark.data.files import EXTENSION, IMAGE_NAME, some
from trainmark.data.formats.images.image_files import normalized
from trainmark.data.formats.images.table_cells import (
    NAME_FIRST,
    PAIRS,
    SPACES,
    Cells,
    dialects_of,
    first_rows,
    read_cells,
)
from trainmark.data.formats.stated import Stated
from trainmark.data.split_names import TRAINING, plain_split_of, split_of, words
from trainmark.errors import InputError

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,18})(?:[.,]0+)?")
_ID = re.compile(r"[\w-]*\d[\w-]*")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")
# ImageNet's tables follow each label with the corners of its box.
_BOXES = re.compile(r"(\S+)(?: \d+){4}(?: \S+(?: \d+){4})*")
_BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

# Headings, in lower case and with nothing between their words.
_IMAGE = re.compile(r".*(file|path|image|img|photo|picture).*|name|id|idcode")
_LABEL = re.compile(r"(labels?|class(es)?|category|target)(id|idx|index|name|label|num)?")
_LIKELY_LABEL = re.compile(r"breed|species|diagnosis|dx|level|y|noisylabels0")
_NO_LABEL = re.compile(r"|unnamed\d*|index|width|height|size|bytes|captions?|text|prompt|k?fold")
_SPLIT = re.compile(r"split|subset|set|partition|usage|phase|dataset")
_PROBED_ROWS, _PROBED_COLUMNS, _FEW_ROWS = 6, 30, 8


class Row(NamedTuple):
    line: int
    image: str
    # Each is None where the table has no such column.
    label: str | None
    split: str | None


@dataclass(frozen=True)
class Table:
    path: Path
    dialect: str
    header: Sequence[str]
    # The first rows, and the line of the very first.
    sample: Sequence[list[str]]
    first_line: int
    image: int
    split: int | None = None
    # Several columns are one-hot.
    label: tuple[int, ...] = ()
    # The other columns that could be the label.
    rivals: tuple[int, ...] = ()
    # Those of `image` and `label` whose stated column it has.
    stated: tuple[str, ...] = ()

    def column(self, index: int) -> list[str]:
        return [_cell(row, index) for row in self.sample]

    def heading(self, index: int) -> str:
        return f"'{_cell(self.header, index)}'" if self.header else str(index + 1)

    def key(self, index: int) -> str:
        """How `trainmark.json` names the column."""
        return _cell(self.header, index) or str(index + 1)

    @property
    def width(self) -> int:
        return len(self.header) or max(map(len, self.sample), default=0)

    @property
    def label_is_guessed(self) -> bool:
        if "label" in self.stated:
            return False
        key = _key(_cell(self.header, self.label[0])) if len(self.label) == 1 else ""
        return bool(
            self.rivals or (key and not (_LABEL.fullmatch(key) or _LIKELY_LABEL.fullmatch(key)))
        )

    def rows(self) -> Iterator[Row]:
        for line, cells in read_cells(self.path, self.dialect):
            if line < self.first_line or cells == self.header:
                continue
            if self.dialect == PAIRS and len(cells) != 2:
                raise InputError(
                    f"{self.path}, line {line}: expected '<image> <label>', not {cells[0][:80]!r}."
                )
            yield Row(line, _cell(cells, self.image), self._label(line, cells), self._split(cells))

    def _label(self, line: int, cells: list[str]) -> str | None:
        if not self.label:
            return None
        if len(self.label) > 1:
            marked = [index for index in self.label if _is_true(_cell(cells, index))]
            if len(marked) > 1:
                raise InputError(
                    f"{self.path}, line {line}: an image has one class, but this is marked as "
                    f"{some(map(self.heading, marked))}. Give it one column named 'label'."
                )
            return normalized(self.header[marked[0]]) if marked else ""
        text = _cell(cells, self.label[0])
        if self.starts_phrase(self.label[0], text):
            text = " ".join(cells[self.label[0] :])
        return label_in(text)

    def starts_phrase(self, index: int, text: str) -> bool:
        """Where spaces part the cells, a label of words runs to the end of the line."""
        return (
            self.dialect in (SPACES, NAME_FIRST)
            and not self.header
            and index > max(self.image, self.split or 0)
            and not _WHOLE_NUMBER.fullmatch(text)
        )

    def _split(self, cells: list[str]) -> str | None:
        if self.split is None:
            return None
        text, flagged = _cell(cells, self.split), split_of(_cell(self.header, self.split))
        if flagged and text.lower() in _BOOLEANS:
            return flagged if _is_true(text) else "test" if flagged in TRAINING else "train"
        return split_of(text) or text


def label_in(cell: str) -> str:
    """The same text for each way of writing one label, such as 7, 07 and 7.0."""
    if boxes := _BOXES.fullmatch(cell):
        cell = boxes[1]
    number = _WHOLE_NUMBER.fullmatch(cell)
    return str(int(number[1])) if number else normalized(cell)


def open_table(path: Path, count_found: Callable[[list[str], bool], int]) -> Table | None:
    """None unless a column names images.

    `count_found` is given some cells, and whether they look enough like names to search for.
    """
    best, best_score = None, (0, False, False)
    for dialect in dialects_of(path):
        rows = first_rows(path, dialect)
        probed = rows[:: -max(1, len(rows) // _PROBED_ROWS)][:_PROBED_ROWS]
        width = max((len(cells) for _, cells in probed), default=0)
        for index in range(1 if dialect == PAIRS and rows else min(width, _PROBED_COLUMNS)):
            names = list(dict.fromkeys(_cell(cells, index) for _, cells in reversed(probed)))
            has_extension = any(map(IMAGE_NAME.search, names))
            is_headed = any(_IMAGE.fullmatch(_key(_cell(cells, index))) for _, cells in rows[:3])
            are_ids = all(_ID.fullmatch(name) for name in names[1:] or names) and (
                is_headed or width == 1 or not any(map(_WHOLE_NUMBER.fullmatch, names))
            )
            found = count_found(names, has_extension or are_ids)
            score = (found, has_extension, is_headed)
            if found and 2 * found + 1 >= len(probed) - has_extension and score > best_score:
                best, best_score = (dialect, rows, index), score
        if best_score[0] == len(probed) > 0:
            break
    return _with_columns(_with_header(path, *best)) if best else None


def open_pairs(path: Path) -> Table | None:
    """A list of `<image> <label>`, whether or not its images are there."""
    rows = first_rows(path, PAIRS)
    if not any(len(cells) == 2 for _, cells in rows[:5]):
        return None
    return replace(_with_header(path, PAIRS, rows, 0), label=(1,))


def with_stated(table: Table, stated: Stated) -> Table:
    """A table that lacks a stated column keeps its own, as that of another split may."""
    if (image := _column_named(table, stated.image)) is not None:
        if image != table.image:
            table = _with_columns(replace(table, image=image, split=None, label=(), rivals=()))
        table = replace(table, stated=("image",))
    if (label := _column_named(table, stated.label)) is None or label == table.image:
        return table
    split = None if table.split == label else table.split
    return replace(table, label=(label,), rivals=(), split=split, stated=(*table.stated, "label"))


def _column_named(table: Table, name: str | None) -> int | None:
    """By its heading, or else by its number from 1."""
    for names in (table.header, [str(index + 1) for index in range(table.width)]):
        if name and name in names:
            return names.index(name)
    return None


def _with_header(path: Path, dialect: str, rows: list[Cells], image: int) -> Table:
    """Rows above the header are titles."""
    start = 0
    header: list[str] = []
    for place, (_, cells) in enumerate(rows[:5]):
        if re.search(EXTENSION, " ".join(cells), re.IGNORECASE):
            if dialect == PAIRS or not header:
                start = place
            break
        if dialect == PAIRS:
            header = re.split(r"""["']?[\s,;]+["']?""", cells[0].strip("\"',; "))
            continue
        below = [row for _, row in rows[place + 1 :]]
        is_named = _IMAGE.fullmatch(key := _key(_cell(cells, image))) and not re.search(r"\d", key)
        # In a row of data, some cell is a number, or a label that comes again.
        is_data = any(
            _WHOLE_NUMBER.fullmatch(cell) or any(cell == _cell(row, index) for row in below)
            for index, cell in enumerate(cells)
            if cell and cells not in below
        )
        is_whole = bool(below) and len(cells) >= min(map(len, below[-3:]))
        if is_named and is_whole and "/" not in _cell(cells, image) and not is_data:
            start, header = place + 1, cells
            break
        if is_whole and not is_data and not header and _unlike_names(cells, below, image):
            start, header = place + 1, cells
    first_line = rows[start][0] if start < len(rows) else 0
    sample = [cells for _, cells in rows[start:] if cells != header]
    return Table(path, dialect, header, sample, first_line, image)


def _unlike_names(cells: list[str], below: list[list[str]], image: int) -> bool:
    """Whether a row lacks what the images' names all have: an extension, a folder or a digit."""
    names = [_cell(row, image) for row in below[-_FEW_ROWS:]]
    return any(
        all(re.search(mark, name) for name in names) and not re.search(mark, _cell(cells, image))
        for mark in (r"\.", "/", r"\d")
    )


def _with_columns(table: Table) -> Table:
    if table.dialect == PAIRS:
        is_label = len(table.header) != 2 or not _NO_LABEL.fullmatch(_key(table.header[1]))
        return replace(table, label=(1,) if is_label else ())
    keys = {index: _key(_cell(table.header, index)) for index in range(table.width)}
    keys.pop(table.image, None)
    if table.header and _is_one_hot(table, list(keys)):
        return replace(table, label=tuple(keys))
    split = next((index for index, key in keys.items() if _is_split(table, index, key)), None)
    table, others = replace(table, split=split), [index for index in keys if index != split]
    if not table.header:
        after = [index for index in others if index > table.image]
        before = [index for index in others if index < table.image and _repeats(table, index)]
        found = [index for index in (*after, *reversed(before)) if _has_classes(table, index)]
        is_phrase = found and table.starts_phrase(found[0], table.column(found[0])[0])
        return replace(table, label=tuple(found[:1]), rivals=() if is_phrase else tuple(found[1:]))
    others = [index for index in others if not _NO_LABEL.fullmatch(keys[index])]
    if named := [index for index in others if keys[index] == "label"]:
        return replace(table, label=(named[0],))
    if _is_one_hot(table, others):
        return replace(table, label=tuple(others))
    found = [index for index in others if _has_classes(table, index)]
    found = [index for index in found if _LABEL.fullmatch(keys[index])] or [
        index for index in found if _repeats(table, index)
    ]
    # A class's number and its name are one choice, and the name says more.
    found.sort(key=lambda index: bool(_WHOLE_NUMBER.fullmatch(table.column(index)[0])))
    if len({_grouping(table.column(index)) for index in found}) == 1:
        is_shown = len(found) == 1 or len(set(table.column(found[0]))) > 1
        return replace(table, label=(found[0],), rivals=() if is_shown else tuple(found[1:]))
    likely = [index for index in found if _LIKELY_LABEL.fullmatch(keys[index])]
    label = tuple(likely) if len(likely) == 1 else ()
    return replace(table, label=label, rivals=tuple(sorted(set(found) - set(label))))


def _is_split(table: Table, index: int, key: str) -> bool:
    values = set(table.column(index)) - {""}
    if not values or _LABEL.fullmatch(key):
        return False
    if words(heading := _cell(table.header, index)) and split_of(heading):
        return all(value.lower() in _BOOLEANS or split_of(value) for value in values)
    if _SPLIT.fullmatch(key):
        return key in ("split", "partition") or any(map(split_of, values))
    return all(map(plain_split_of, values))


def _is_one_hot(table: Table, columns: list[int]) -> bool:
    rows = [[label_in(_cell(row, index)) for index in columns] for row in table.sample]
    return len(columns) > 1 and all(set(row) == {"0", "1"} and row.count("1") == 1 for row in rows)


def _has_classes(table: Table, index: int) -> bool:
    values = table.column(index)
    return any(values) and not any(
        _FRACTION.fullmatch(value) or IMAGE_NAME.search(value) or value.startswith(("[", "{"))
        for value in values
    )


def _repeats(table: Table, index: int) -> bool:
    values = list(map(label_in, table.column(index)))
    return len(set(values)) < len(values) or (len(values) < _FEW_ROWS and index > table.image)


def _grouping(values: list[str]) -> tuple[int, ...]:
    return tuple(map(values.index, values))


def _is_true(text: str) -> bool:
    return _BOOLEANS.get(label_in(text).lower(), False)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
