"""Finding the tables of a set of images, and the file that each row names."""

import filecmp
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from trainmark.data.files import IMAGE_NAME
from trainmark.data.formats.images.folder_layout import Layout
from trainmark.data.formats.images.image_files import ImageFiles, normalized
from trainmark.data.formats.images.image_tree import images_below
from trainmark.data.formats.images.label_table import Row, Table, open_table, with_stated
from trainmark.data.formats.stated import Stated, stated_among
from trainmark.data.split_names import (
    GENERIC,
    TESTING,
    TRAINING,
    is_aside,
    plain_split_of,
    split_of,
    words,
)
from trainmark.errors import InputError

_EXTENSIONS = (".jpg", ".jpeg", ".JPEG", ".JPG", ".png", ".PNG", ".bmp", ".tif", ".tiff", ".webp")
# Kaggle's sample submissions have the form of labels, and hold none.
_NO_TABLE = re.compile(r"submission|predict|result|readme|licen[cs]e", re.IGNORECASE)
_DEPTH, _MOST_OPENED_UP, _MOST_PLACES, _MOST_TABLES = 3, 16, 100, 80

# The folder that a name counts from, how many of its own folders to drop, and what to append.
_Way = tuple[str, int, str]


class Surroundings:
    """The folders of a set that may hold its tables, or that their names may count from."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._classes = set(layout.classes.values())

    @functools.cached_property
    def places(self) -> list[Path]:
        level = [*self.layout.trail, *self.layout.tests[:_MOST_OPENED_UP]]
        found = dict.fromkeys(level)
        for _ in range(_DEPTH):
            level = [inner for each in level for inner in self._inside(each) if inner not in found]
            level = level[: max(0, _MOST_PLACES - len(found))]
            found |= dict.fromkeys(level)
        return list(found)

    @functools.cached_property
    def stated(self) -> Stated:
        """It may lie in a wrapper folder, or with the tables in one such as `meta` or `train`."""
        trail, listing = self.layout.trail, self.layout.tree.listing
        beside = (each for folder in trail for each in listing(folder).folders)
        named = (each for each in beside if is_aside(each.name) or plain_split_of(each.name))
        return stated_among([*trail, *named])

    def _inside(self, folder: Path) -> list[Path]:
        inside = self.layout.tree.listing(folder).folders
        if len(inside) > _MOST_OPENED_UP:
            inside = [each for each in inside if is_aside(each.name) or split_of(each.name)]
        names = self.layout.classes
        return [each for each in inside if each not in self._classes and each.name not in names]

    @functools.cached_property
    def table_files(self) -> list[Path]:
        files = (file for each in self.places for file in self.layout.tree.listing(each).tables)
        named = [file for file in files if not _NO_TABLE.search(file.name)]
        return sorted(named, key=lambda file: not is_named_as_labels(file))[:_MOST_TABLES]

    def split_at(self, path: Path) -> str | None:
        """By the last name on the way to it that has one."""
        inside = path.is_relative_to(self.layout.path)
        names = path.relative_to(self.layout.path).parts if inside else path.parts[-1:]
        return next(filter(None, map(split_of, reversed(names))), None)

    def open(self, file: Path, within: Path | None = None) -> Table | None:
        def count_found(names: list[str], are_names: bool) -> int:
            for searches in (False, True)[: 1 + are_names]:
                finder = Finder(self, file, self.split_at(file), within, searches=searches)
                if (found := sum(map(finder.finds, names))) > len(names) // 2:
                    break
            return found

        table = open_table(file, count_found)
        return table and with_stated(table, self.stated)

    def located(self, table: Table, within: Path | None = None) -> Iterator[tuple[Row, str]]:
        """Each row, with its image's file."""
        self.layout.tree.extensions.update(_EXTENSIONS)
        finders: dict[str | None, Finder] = {}
        for row in table.rows():
            if row.split not in finders:
                split = row.split or self.split_at(table.path)
                finders[row.split] = Finder(self, table.path, split, within, searches=True)
            if not (file := finders[row.split].find(row.image)):
                raise InputError(f"{table.path}, line {row.line}: there is no image {row.image}.")
            yield row, file

    def files_named(self, name: str) -> list[str]:
        files, keys, order = self._by_name
        key = _stem(name)
        start, end = np.searchsorted(keys, hash(key)), np.searchsorted(keys, hash(key), "right")
        found = [file for file in map(files.name, order[start:end]) if _stem(file) == key]
        return [file for file in found if file.endswith(f"/{name}")] or found

    @functools.cached_property
    def _by_name(self) -> tuple[ImageFiles, np.ndarray, np.ndarray]:
        """Sorted hashes take a tenth of a dictionary's memory."""
        layout = self.layout
        folders = [*(layout.classes.values() or [layout.train]), *layout.tests]
        if layout.problem:
            folders = []
        held = filter(layout.tree.holds_images, folders)
        files = ImageFiles((file, 0) for folder in held for file in images_below(folder))
        keys = np.fromiter((hash(_stem(file)) for file in files.names()), np.int64, len(files))
        order = np.argsort(keys, kind="stable")
        return files, keys[order], order


class Finder:
    """Names are often written on another system, from another folder, or without the extension."""

    def __init__(
        self,
        around: Surroundings,
        table: Path,
        split: str | None,
        within: Path | None,
        *,
        searches: bool,
    ) -> None:
        self._around, self._table, self._split = around, table, split
        self._within, self._searches = within, searches
        self._ways: list[_Way] = []
        self._is_by_name = self._has_own_folder = False
        places = [table.parent, *around.places]
        if is_aside(table.parent.name):
            places.append(table.parent.parent)
        ranks = {str(place): self._rank(place) for place in places}
        self._ranks = {root: rank for root, rank in ranks.items() if rank is not None}

    def finds(self, name: str) -> bool:
        try:
            return bool(name and self.find(name))
        except InputError:  # It found several.
            return True

    def find(self, name: str) -> str | None:
        name = name.replace("\\", "/")
        if self._is_by_name and (file := self._find_by_name(name)):
            return file
        for form in _forms(name):
            for way in self._ways:
                if file := self._try(way, form):
                    return file
        return self._find_new_way(name) or self._find_by_name(name)

    def _find_new_way(self, name: str) -> str | None:
        endings = [""] if IMAGE_NAME.search(name) else sorted(self._around.layout.tree.extensions)
        # Once a way is known, a missing `cat/1.jpg` must not turn into some other `1.jpg`.
        drops = {way[1] for way in self._ways} or range(name.count("/") + 1)
        for form, drop in itertools.product(_forms(name), drops):
            ways = itertools.product(self._ranks, [drop], endings)
            if found := {way: file for way in ways if (file := self._try(way, form))}:
                way = self._best({way: self._ranks[way[0]] for way in found}, found, name)
                self._ways = sorted([*self._ways, way], key=lambda each: self._ranks[each[0]])
                self._keep_to_split(Path(way[0]))
                return found[way]
        return None

    def _keep_to_split(self, root: Path) -> None:
        """A split with a folder of its own must not make up a missing image from another's."""
        if self._split and self._around.split_at(root) == self._split:
            self._has_own_folder = True
            self._ranks = {r: rank for r, rank in self._ranks.items() if self._rank(Path(r))}

    def _find_by_name(self, name: str) -> str | None:
        if not self._searches or "/" in name:
            return None
        found = {(file, 0, ""): file for file in self._around.files_named(name)}
        ranks = {way: self._rank(Path(way[0]).parent) for way in found if self._is_inside(way[0])}
        if not (allowed := {way: rank for way, rank in ranks.items() if rank is not None}):
            return None
        self._is_by_name = not self._ways
        return found[self._best(allowed, found, name)]

    def _best(self, ranks: dict[_Way, tuple[int, ...]], files: dict[_Way, str], name: str) -> _Way:
        first, *others = (way for way, rank in ranks.items() if rank == min(ranks.values()))
        for other in others:
            if not filecmp.cmp(files[first], files[other], shallow=False):
                raise InputError(
                    f"{self._table} names {name}, which could be {files[first]} or "
                    f"{files[other]}. Write the whole path in the table, or move one folder away."
                )
        return first

    def _try(self, way: _Way, name: str) -> str | None:
        root, drop, ending = way
        if drop:
            name = "".join(name.split("/", drop)[drop:])
        file = os.path.join(root, name + ending)  # noqa: PTH118
        is_named = ending or IMAGE_NAME.search(name)
        return file if is_named and os.path.isfile(file) and self._is_inside(file) else None  # noqa: PTH113

    def _is_inside(self, file: str) -> bool:
        return not self._within or os.path.normpath(file).startswith(f"{self._within}/")

    def _rank(self, place: Path) -> tuple[int, ...] | None:
        """Lower is likelier. Splits often number their images alike, so the split comes first."""
        if place == self._table.parent and self._around.split_at(place) in (None, self._split):
            return (-1,)
        own, wanted = self._around.split_at(place), self._split or "train"
        is_another = self._has_own_folder and own not in (None, wanted)
        if is_another or (own in TESTING and self._split in TRAINING):
            return None
        base = self._around.layout.path
        names: Sequence[str] = place.relative_to(base).parts if place.is_relative_to(base) else ()
        same_side = (own in TESTING) == (wanted in TESTING)
        return (
            any(map(is_aside, names)),
            0 if own == wanted else 1 if own is None else 2 if same_side else 3,
            not place.is_relative_to(self._table.parent),
            not all(GENERIC.fullmatch(word) or split_of(word) for word in words(place.name)),
        )


def is_named_as_labels(file: Path) -> bool:
    named = r"label|metadata|annotation|split|truth|solution|classes|^(images|data|list)\."
    return bool(split_of(file.stem) or re.search(named, file.name, re.IGNORECASE))


def _forms(name: str) -> Iterator[str]:
    # Names on disk are UTF-8, even where the locale is not.
    yield os.fsdecode(name.encode(errors="replace"))
    extension = match[0] if (match := IMAGE_NAME.search(name)) else ""
    stem = name.removesuffix(extension)
    stems = (stem, normalized(stem), unicodedata.normalize("NFD", stem))
    forms = itertools.product(stems, (extension, extension.upper(), extension.lower()))
    for form in list(dict.fromkeys(map("".join, forms)))[1:]:
        yield os.fsdecode(form.encode(errors="replace"))


def _stem(file: str) -> str:
    """Spreadsheets drop the zeros before a number."""
    return normalized(IMAGE_NAME.sub("", file.rpartition("/")[2])).lstrip("0")
