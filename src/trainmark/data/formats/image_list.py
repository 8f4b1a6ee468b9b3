"""A text file that lists images, a name and a label to a line."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.files import TEST_NAMES, child_named, text_lines, text_pieces
from trainmark.data.formats.image_files import EXTENSION, ImageFiles, check_image_files, normalized
from trainmark.errors import InputError

_LISTED = re.compile(
    rf"""["']?(?P<file>.+{EXTENSION})["']?[\s,;]+["']?(?P<label>\d{{1,9}})["']?[\s,;]*""",
    re.IGNORECASE,
)
_LIST_SUFFIXES = (".txt", "_list.txt")
_LINES_SNIFFED = 5


def recognises(path: Path) -> bool:
    listing = _train_list(path)
    if listing is None or listing.suffix.lower() not in (".txt", ".csv", ".tsv", ".lst"):
        return False
    pieces = (piece.strip() for piece, _ in text_pieces(listing))
    lines = zip(range(_LINES_SNIFFED), filter(_has_entry, pieces), strict=False)
    return any(len(line) < 4096 and _LISTED.fullmatch(line) for _, line in lines)


def check(name: str, path: Path) -> Dataset:
    return check_image_files(name, path, _read_splits(path))


def open_splits(dataset: Dataset) -> dict[Split, ImageFiles]:
    return _read_splits(dataset.location)


def _read_splits(path: Path) -> dict[Split, ImageFiles]:
    train = _train_list(path)
    assert train
    names = [name + suffix for name in TEST_NAMES for suffix in _LIST_SUFFIXES]
    test = child_named(train.parent, *names) if train.name.lower().startswith("train") else None
    return {"train": ImageFiles(_listed(train)), "test": ImageFiles(_listed(test) if test else ())}


def _train_list(path: Path) -> Path | None:
    return child_named(path, *(f"train{s}" for s in _LIST_SUFFIXES)) if path.is_dir() else path


def _has_entry(line: str) -> bool:
    return bool(line.strip(",; \t")) and not line.startswith("#")


def _listed(listing: Path) -> Iterator[tuple[str, int]]:
    split = listing.stem.removesuffix("_list")
    # Names count from the list's own folder, or from the one named after it.
    roots = [listing.parent / name for name in ("", split, f"{split}_set", "images")]
    for number, line in enumerate(text_lines(listing), 1):
        if not _has_entry(line):
            continue
        match = _LISTED.fullmatch(line)
        if not match and number == 1 and not re.search(EXTENSION, line, re.IGNORECASE):
            continue  # A heading.
        if not match:
            raise InputError(
                f"{listing}, line {number}: expected '<image> <label>', not {line[:80]!r}."
            )
        found = next(_candidates(roots, match["file"]), None)
        if not found:
            raise InputError(f"{listing}, line {number}: there is no image {match['file']}.")
        if found[0] != roots[0]:
            roots.sort(key=lambda root: root != found[0])
        yield found[1], int(match["label"])


def _candidates(roots: list[Path], name: str) -> Iterator[tuple[Path, str]]:
    """Lists are often written on another system, or with the extension in the other case."""
    stem, _, extension = name.replace("\\", "/").rpartition(".")
    for form in dict.fromkeys([stem, normalized(stem), unicodedata.normalize("NFD", stem)]):
        # Names on disk are UTF-8, even where the locale is not.
        form = os.fsdecode(form.encode())
        for ending in dict.fromkeys([extension, extension.upper(), extension.lower()]):
            for root in roots:
                if os.path.isfile(file := os.path.join(root, f"{form}.{ending}")):  # noqa: PTH113, PTH118
                    yield root, file
