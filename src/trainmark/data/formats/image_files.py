"""Images kept as files: a folder per class, or a list of names and labels."""

import os
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from trainmark.data.dataset import Split
from trainmark.data.decoding import LARGEST_BYTES, Encoded, check_size
from trainmark.data.files import (
    TEST_NAMES,
    child_named,
    naming_errors,
    text_lines,
    text_pieces,
    visible_entries,
)
from trainmark.errors import InputError

_EXTENSION = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|avif|hei[cf]|jp2|jxl)"
_IMAGE_NAME = re.compile(rf".*{_EXTENSION}", re.IGNORECASE | re.DOTALL)
_LISTED = re.compile(
    rf"""["']?(?P<file>.+{_EXTENSION})["']?[\s,;]+["']?(?P<label>\d{{1,9}})["']?[\s,;]*""",
    re.IGNORECASE,
)
_LIST_SUFFIXES = (".txt", "_list.txt")
_DEEPEST = 8
_LINES_SNIFFED = 5


class ImageFiles:
    """Names lie in one buffer: a million strings would be copied into every loader process."""

    def __init__(self, entries: Iterable[tuple[str, int]] = ()) -> None:
        self._names, self._ends, self.labels = bytearray(), array("q", [0]), array("i")
        for name, label in entries:
            self._names += os.fsencode(name)
            self._ends.append(len(self._names))
            self.labels.append(label)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Encoded:
        name = os.fsdecode(bytes(self._names[self._ends[index] : self._ends[index + 1]]))
        with naming_errors(name), open(name, "rb") as file:  # noqa: PTH123
            check_size(name, size := os.fstat(file.fileno()).st_size)
            return Encoded(name, file.read(min(size, LARGEST_BYTES)), self.labels[index])


def has_class_folders(path: Path) -> bool:
    return path.is_dir() and bool(_class_folders(path))


def open_class_folders(path: Path) -> dict[Split, ImageFiles]:
    train = _split_folder(path, ("train", "training"))
    classes = _class_folders(train or path)
    if len(classes) < 2:
        raise InputError(
            f"{train or path} needs a folder of images for each of at least two classes, "
            f"and has only {classes[0].name}."
        )
    inside = {frozenset(each.name for each in _subfolders(folder)) for folder in classes}
    if not train and len(inside) == 1 and len(inside.pop()) > 1:
        raise InputError(
            f"{classes[0]} and {classes[1].name} hold the same folders, so they look like splits "
            "and not classes. Name them train and val, or give the one to train on."
        )
    labels = {_plain(folder.name): label for label, folder in enumerate(classes)}

    def labelled(folders: list[Path]) -> Iterator[tuple[str, int]]:
        for folder in folders:
            if _plain(folder.name) not in labels:
                raise InputError(f"{folder} is not one of the classes in {train}.")
            yield from ((image, labels[_plain(folder.name)]) for image in _images_below(folder))

    test = _split_folder(path, (*TEST_NAMES, "testing")) if train else None
    tested = _class_folders(test) if test else []
    # Such as val/images or test/unknown: not sorted by class, so no use for testing.
    if not any(_plain(folder.name) in labels for folder in tested):
        tested = []
    return {"train": ImageFiles(labelled(classes)), "test": ImageFiles(labelled(tested))}


def _class_folders(folder: Path) -> list[Path]:
    return [each for each in _subfolders(folder) if next(_images_below(each), None)]


def _split_folder(path: Path, names: tuple[str, ...]) -> Path | None:
    """Such as `train` or `seg_train`, if it holds classes: a class may be named `train` too."""
    for name in names:
        for folder in sorted(_subfolders(path), key=lambda each: len(each.name)):
            if name in re.split(r"[-_. ]", folder.name.lower()) and _class_folders(folder):
                return folder
    return None


def has_list(path: Path) -> bool:
    listing = _train_list(path)
    if listing is None or listing.suffix.lower() not in (".txt", ".csv", ".tsv", ".lst"):
        return False
    pieces = (piece.strip() for piece, _ in text_pieces(listing))
    lines = zip(range(_LINES_SNIFFED), filter(_has_entry, pieces), strict=False)
    return any(len(line) < 4096 and _LISTED.fullmatch(line) for _, line in lines)


def open_list(path: Path) -> dict[Split, ImageFiles]:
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
    homes = [listing.parent / name for name in ("", split, f"{split}_set", "images")]
    for number, line in enumerate(text_lines(listing), 1):
        if not _has_entry(line):
            continue
        match = _LISTED.fullmatch(line)
        if not match and number == 1 and not re.search(_EXTENSION, line, re.IGNORECASE):
            continue  # A heading.
        if not match:
            raise InputError(
                f"{listing}, line {number}: expected '<image> <label>', not {line[:80]!r}."
            )
        found = next(_candidates(homes, match["file"]), None)
        if not found:
            raise InputError(f"{listing}, line {number}: there is no image {match['file']}.")
        if found[0] != homes[0]:
            homes.sort(key=lambda home: home != found[0])
        yield found[1], int(match["label"])


def _candidates(homes: list[Path], name: str) -> Iterator[tuple[Path, str]]:
    """Lists are often written on another system, or with the extension in the other case."""
    stem, _, extension = name.replace("\\", "/").rpartition(".")
    for form in dict.fromkeys([stem, _plain(stem), unicodedata.normalize("NFD", stem)]):
        # Names on disk are UTF-8, even where the locale is not.
        form = os.fsdecode(form.encode())
        for ending in dict.fromkeys([extension, extension.upper(), extension.lower()]):
            for home in homes:
                if os.path.isfile(file := os.path.join(home, f"{form}.{ending}")):  # noqa: PTH113, PTH118
                    yield home, file


def _subfolders(folder: Path) -> list[Path]:
    entries = visible_entries(folder) if folder.is_dir() else []
    return [Path(entry.path) for entry in entries if entry.is_dir()]


def _images_below(folder: Path, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST:
        raise InputError(f"{folder} is nested too deeply. Is a link pointing back at its parent?")
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from _images_below(Path(entry.path), depth + 1)
        elif _IMAGE_NAME.fullmatch(entry.name) or _starts_as_image(entry):
            yield entry.path


def _starts_as_image(entry: os.DirEntry[str]) -> bool:
    if not entry.is_file():
        return False
    with naming_errors(entry.path), Path(entry.path).open("rb") as file:
        return file.read(4).startswith((b"\xff\xd8\xff", b"\x89PNG"))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name)
