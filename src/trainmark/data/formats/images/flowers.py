"""Oxford Flowers 102. Its index is in MATLAB files, which the controller reads for the workers."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.data.dataset import SPLITS, Dataset, Listed, Split
from trainmark.data.files import child_named, find_files
from trainmark.data.formats.images import image_folders
from trainmark.data.formats.images.image_files import ImageFiles, check_image_files
from trainmark.data.notes import Notes
from trainmark.errors import InputError

_INDEX = re.compile(r"(imagelabels|setid)\.mat", re.IGNORECASE)
_IMAGE = re.compile(r"image_(\d+)\.jpe?g", re.IGNORECASE)
# Benchmarks swap the official splits, whose training set has only 1,020 images.
_SPLITS: dict[str, Split] = {"tstid": "train", "trnid": "test"}


def recognises(path: Path) -> bool:
    return path.is_dir() and bool(find_files(path, _INDEX))


def check(name: str, path: Path) -> Dataset:
    listing = _read_listing(path)
    notes = Notes(left_out={"the official validation split": "the training split is tested on"})
    return replace(check_image_files(name, path, _splits(path, listing), notes), listing=listing)


def open_splits(dataset: Dataset) -> dict[Split, ImageFiles]:
    return _splits(dataset.location, dataset.listing)


def _splits(path: Path, listing: tuple[Listed, ...]) -> dict[Split, ImageFiles]:
    if not listing:  # An index that names no image leaves only the folders to go by.
        return image_folders.read_splits(path)
    return {
        split: ImageFiles((entry.file, entry.label) for entry in listing if entry.split == split)
        for split in SPLITS
    }


def _read_listing(path: Path) -> tuple[Listed, ...]:
    folder = find_files(path, _INDEX)[0].parent
    labels = _read_numbers(folder, "imagelabels.mat", "labels")
    images = {int(re.sub(r"\D", "", file.stem)): file for file in find_files(folder, _IMAGE)}
    listing = []
    for key, split in _SPLITS.items():
        for number in _read_numbers(folder, "setid.mat", key):
            if number not in images:
                raise InputError(
                    f"{folder} lacks jpg/image_{number:05}.jpg. Unpack 102flowers.tgz."
                )
            if not 1 <= number <= len(labels) or labels[number - 1] < 1:
                raise InputError(f"{folder}/imagelabels.mat has no label for image {number}.")
            listing.append(Listed(str(images[number]), labels[number - 1] - 1, split))
    return tuple(listing)


def _read_numbers(folder: Path, name: str, key: str) -> list[int]:
    from scipy.io import loadmat

    file = child_named(folder, name)
    if file is None:
        raise InputError(f"{folder} lacks Flowers 102's {name}.")
    try:
        values: Any = loadmat(file, variable_names=[key])[key]
        return [int(value) for value in values.ravel()]
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise InputError(f"{file} is damaged, or lacks '{key}' ({error}).") from None
