"""A folder of images for each class, with or without folders for the splits above them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.files import TEST_NAMES, naming_errors, visible_entries
from trainmark.data.formats.image_files import EXTENSION, ImageFiles, check_image_files, normalized
from trainmark.errors import InputError

_IMAGE_NAME = re.compile(rf".*{EXTENSION}", re.IGNORECASE | re.DOTALL)
_DEEPEST = 8


def recognises(path: Path) -> bool:
    return path.is_dir() and bool(_class_folders(path))


def check(name: str, path: Path) -> Dataset:
    return check_image_files(name, path, read_splits(path))


def open_splits(dataset: Dataset) -> dict[Split, ImageFiles]:
    return read_splits(dataset.location)


def read_splits(path: Path) -> dict[Split, ImageFiles]:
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
    labels = {normalized(folder.name): label for label, folder in enumerate(classes)}

    def labelled(folders: list[Path]) -> Iterator[tuple[str, int]]:
        for folder in folders:
            if normalized(folder.name) not in labels:
                raise InputError(f"{folder} is not one of the classes in {train}.")
            yield from ((image, labels[normalized(folder.name)]) for image in _images_below(folder))

    test = _split_folder(path, (*TEST_NAMES, "testing")) if train else None
    tested = _class_folders(test) if test else []
    # Such as val/images or test/unknown: not sorted by class, so no use for testing.
    if not any(normalized(folder.name) in labels for folder in tested):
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
