"""Looking through folders for images, without wandering through a large tree that has none."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trainmark.data.files import IMAGE_NAME, is_folder, is_visible, naming_errors, scan

# Fewer loose images than this are a cover or a figure, and no data.
FEW_IMAGES = 4
TABLE_NAME = re.compile(r"\.(txt|csv|tsv|lst|jsonl)\Z", re.IGNORECASE)

# These come in their millions beside images, so they are not opened to see how they start.
_NO_IMAGE = re.compile(r"\.(txt|csv|tsv|xml|jsonl?|html?|py|md|mat|np[yz]|pt|wav)\Z", re.IGNORECASE)
# Entries to look at for a first image: in one folder, in all, and in each once those are spent.
_SEARCH, _ALL_SEARCHES, _SHORT_SEARCH = 20_000, 100_000, 100
_MOST_OPENED, _MOST_TABLES = 100, 1000


@dataclass
class Listing:
    """What lies directly in a folder."""

    folders: list[Path] = field(default_factory=list)
    images: int = 0
    tables: list[Path] = field(default_factory=list)


class Tree:
    """Remembers what it has seen, so that no folder is listed twice."""

    def __init__(self) -> None:
        # Of the images seen so far.
        self.extensions: set[str] = set()
        # Folders whose search was cut short.
        self.unsearched: set[Path] = set()
        self._listings: dict[Path, Listing] = {}
        self._holds: dict[Path, bool] = {}
        self._is_flat: dict[Path, bool] = {}
        self._entries_left = _ALL_SEARCHES

    def listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            found, opened = Listing(), 0
            for entry in scan(folder):
                if is_folder(entry):
                    found.folders.append(Path(entry.path))
                elif extension := IMAGE_NAME.search(entry.name):
                    found.images += 1
                    self.extensions.add(extension[0])
                elif TABLE_NAME.search(entry.name):
                    if len(found.tables) <= _MOST_TABLES:
                        found.tables.append(Path(entry.path))
                elif (opened := opened + 1) <= _MOST_OPENED:
                    found.images += _may_be_image(entry)
            found.folders.sort(key=lambda each: each.name)
            # So many are a file for each image.
            found.tables = sorted(found.tables) if len(found.tables) <= _MOST_TABLES else []
            self._listings[folder] = found
        return self._listings[folder]

    def holders(self, folder: Path) -> list[Path]:
        """Its subfolders that hold images, at any depth."""
        return list(filter(self.holds_images, self.listing(folder).folders))

    def groups(self, folder: Path) -> list[Path]:
        """The same, unless it is a folder of images itself, which takes only a glance."""
        if folder not in self._is_flat:
            images = (entry for entry in scan(folder) if IMAGE_NAME.search(entry.name))
            self._is_flat[folder] = len(list(itertools.islice(images, FEW_IMAGES))) == FEW_IMAGES
        return [] if self._is_flat[folder] else self.holders(folder)

    def innermost(self, folder: Path) -> Path:
        """Past any folders that hold only one other."""
        while len(inner := self.groups(folder)) == 1:
            folder = inner[0]
        return folder

    def holds_images(self, folder: Path) -> bool:
        if folder not in self._holds:
            # One that cannot be read may be a class, so it is kept for reading to refuse.
            is_closed = not os.access(folder, os.R_OK | os.X_OK)
            self._holds[folder] = is_closed or self.count_images(folder, 1) > 0
        return self._holds[folder]

    def count_images(self, folder: Path, enough: int) -> int:
        limit = min(_SEARCH, max(self._entries_left, _SHORT_SEARCH))
        waiting, count, passed = [str(folder)], 0, 0
        while waiting and passed < limit:
            for entry in scan(waiting.pop()):
                if is_folder(entry):
                    waiting.append(entry.path)
                elif IMAGE_NAME.search(entry.name) or (
                    passed < _MOST_OPENED and _may_be_image(entry)
                ):
                    self.extensions.update(IMAGE_NAME.findall(entry.name))
                    if (count := count + 1) == enough:
                        return count
                if (passed := passed + 1) == limit:
                    self.unsearched.add(folder)
                    break
        self._entries_left -= passed
        return count


def images_below(folder: str | Path) -> Iterator[str]:
    """All of them, in the order of their names."""
    names, folders = [], set()
    with naming_errors(folder), os.scandir(folder) as entries:
        for entry in filter(is_visible, entries):
            if is_folder(entry):
                folders.add(entry.name)
            elif not _is_image(entry):
                continue
            names.append(entry.name)
    names.sort()
    for name in names:
        if name in folders:
            yield from images_below(f"{folder}/{name}")
        else:
            yield f"{folder}/{name}"


def _is_image(entry: os.DirEntry[str]) -> bool:
    if IMAGE_NAME.search(entry.name):
        return True
    if _NO_IMAGE.search(entry.name) or not Path(entry.path).is_file():
        return False
    with naming_errors(entry.path), Path(entry.path).open("rb") as file:
        return file.read(4).startswith((b"\xff\xd8\xff", b"\x89PNG"))


def _may_be_image(entry: os.DirEntry[str]) -> bool:
    """For a search, which passes over a file that it may not open."""
    return not _NO_IMAGE.search(entry.name) and os.access(entry, os.R_OK) and _is_image(entry)
