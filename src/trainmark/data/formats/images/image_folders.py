"""Images whose classes are in the names of their folders, or else of the files themselves."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.files import scan, several_sets, some
from trainmark.data.formats.images.folder_layout import Layout
from trainmark.data.formats.images.held_out import HeldOut
from trainmark.data.formats.images.image_files import ImageFiles, check_image_files
from trainmark.data.formats.images.image_tree import FEW_IMAGES, images_below
from trainmark.data.formats.images.listed_images import Surroundings, is_named_as_labels
from trainmark.data.formats.images.name_labels import are_classes, label_in_name, names_warning
from trainmark.data.formats.images.table_cells import fault_in
from trainmark.data.notes import Notes
from trainmark.data.split_names import TESTING, is_aside, split_of
from trainmark.errors import InputError

_INDEX_NAME = re.compile(r".*\.(txt|csv|tsv|lst|jsonl?|mat|pkl|npy|xlsx?|parquet)", re.IGNORECASE)
_OF_A_SET = re.compile(r"train(_list)?\.|imagelabels\.mat", re.IGNORECASE)
_MOST_SETS = 16


class UnlabelledError(InputError):
    """There are images, and nothing gives their classes."""

    # The folders on the way to them.
    trail: Sequence[Path] = ()


def recognises(path: Path) -> bool:
    """Also images without labels, which `check` refuses, unless they only illustrate other data."""
    if not path.is_dir():
        return False
    layout = Layout(path)
    if layout.classes or layout.problem or layout.tests:
        return True
    if any(is_aside(each.name) for each in layout.trail[1:]):
        return False
    tree, folder = layout.tree, layout.train
    samples = [each for each in tree.holders(folder) if not is_aside(each.name)]
    count = tree.listing(folder).images + sum(tree.count_images(e, FEW_IMAGES) for e in samples)
    return count >= (1 if any(split_of(each.name) for each in layout.trail[1:]) else FEW_IMAGES)


def check(name: str, path: Path) -> Dataset:
    around = Surroundings(Layout(path))
    splits = _read_splits(around)
    _doubt_classes(around.layout)
    warn_of_tables(around, tested=len(splits["test"]) > 0)
    return check_image_files(name, path, splits, _with_unread(around), around.stated)


def open_splits(dataset: Dataset) -> dict[Split, ImageFiles]:
    return read_splits(dataset.location)


def read_splits(path: Path) -> dict[Split, ImageFiles]:
    return _read_splits(Surroundings(Layout(path)))


def _read_splits(around: Surroundings) -> dict[Split, ImageFiles]:
    layout = around.layout
    if layout.problem:
        raise InputError(layout.problem)
    if layout.classes:
        layout.notes.class_names = list(layout.classes)
        folders = enumerate(layout.classes.values())
        train = ImageFiles(
            (image, label) for label, each in folders for image in images_below(each)
        )
    else:
        train = _labelled_by_names(around)
    held_out = HeldOut(around, layout.notes.class_names)
    test = held_out.images()
    if not held_out.is_numbered:
        around.stated.refuse(["first_label"], f"{layout.train}, whose classes are names")
    return {"train": train, "test": ImageFiles(test or ())}


def _labelled_by_names(around: Surroundings) -> ImageFiles:
    layout = around.layout
    unused = tuple(f"{each}/" for each in [*layout.tests, *layout.notes.left_out])
    files = ImageFiles(
        (image, 0) for image in images_below(layout.train) if not image.startswith(unused)
    )
    if layout.tests and not len(files):
        raise InputError(
            f"{layout.train} has only test images, in {some(each.name for each in layout.tests)}. "
            "To train on those, give --data their folder."
        )
    counts = Counter(map(label_in_name, files.names()))
    if not are_classes(counts):
        faults = filter(None, map(fault_in, filter(is_named_as_labels, around.table_files)))
        tables = some(file.name for file in around.table_files)
        error = UnlabelledError(
            f"{layout.train} has no class folders, and the names of its images give no classes"
            + (f"; nor does a column of {tables} name them" if tables else "")
            + ". Sort them into a folder for each of at least two classes, or add a train.csv "
            f"with the columns image and label. {next(faults, '')}".rstrip()
        )
        error.trail = layout.trail
        raise error
    layout.notes.class_names = sorted(counts)
    layout.notes.warnings.append(names_warning(layout.train, files.name(0)))
    labels = {name: label for label, name in enumerate(layout.notes.class_names)}
    for index, image in enumerate(files.names()):
        files.labels[index] = labels[label_in_name(image)]
    return files


def warn_of_tables(around: Surroundings, *, tested: bool) -> None:
    layout, notes = around.layout, around.layout.notes
    if not (tested or layout.tests):
        names = (entry for each in around.places for entry in scan(each))
        lists = [
            entry.path
            for entry in names
            if _INDEX_NAME.fullmatch(entry.name)
            and Path(entry.path) not in notes.left_out
            and (split_of(entry.name) in TESTING or "split" in entry.name.lower())
        ]
        if lists:
            notes.warnings.append(
                f"every image is trained on, although {some(sorted(lists), 3)} may set some aside "
                "for testing. To hold those out, list both splits in train.txt and test.txt"
            )


def _doubt_classes(layout: Layout) -> None:
    """A folder with a list of its own may be a whole set."""
    folders = list(layout.classes.values()) if len(layout.classes) <= _MOST_SETS else []
    lists = [sorted(_lists_in(layout, folder)) for folder in folders]
    if lists and all(any(_OF_A_SET.match(file.name) for file in each) for each in lists):
        raise InputError(several_sets(layout.train, folders))
    if unread := [file for each in lists for file in each]:
        layout.notes.warnings.append(
            f"the folders in {layout.train} are taken as the classes, without reading "
            f"{some(unread, 3)}. If each folder is a data set, give --data one of them"
        )


def _lists_in(layout: Layout, folder: Path) -> Iterator[Path]:
    files = (Path(entry.path) for entry in scan(folder) if _INDEX_NAME.fullmatch(entry.name))
    # One that ends in a long number belongs to a single image.
    yield from (f for f in files if is_named_as_labels(f) and not re.search(r"\d{3}$", f.stem))
    if len(inner := layout.tree.groups(folder)) == 1:
        yield from _lists_in(layout, inner[0])


def _with_unread(around: Surroundings) -> Notes:
    layout = around.layout
    tree, reasons = layout.tree, layout.notes.left_out
    read = {*layout.trail, *layout.classes.values()}
    read |= {above for each in layout.classes.values() for above in each.parents}
    for folder in layout.trail if layout.classes else layout.trail[:-1]:
        listing = tree.listing(folder)
        for each in listing.folders:
            if each in read or each in reasons:
                continue
            if tree.holds_images(each):
                reasons[each] = "not part of the training or test split"
            else:
                searched = " among its first entries" if each in tree.unsearched else ""
                reasons[each] = f"no images{searched}"
        if folder == layout.train and (
            cut := sorted(tree.unsearched.intersection(listing.folders) - read)
        ):
            layout.notes.warnings.append(
                f"the search for images was cut short in {some(cut, 3)}. If those are classes, "
                "move their other files away"
            )
        if listing.images:
            reasons[f"{listing.images:,} of the images in {folder}"] = "in no class folder"
    for file in filter(is_named_as_labels, around.table_files):
        if not any(above in reasons for above in file.parents if reasons.get(above)):
            reasons.setdefault(file, "not used for labels or splits")
    return layout.notes
