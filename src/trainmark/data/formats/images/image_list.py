"""Images whose labels or splits are given in a list or table."""

import itertools
import os
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from trainmark.data.dataset import Dataset, Split
from trainmark.data.files import some
from trainmark.data.formats.columns import COLUMNS_SHOWN
from trainmark.data.formats.images.held_out import HeldOut, placeholder_warnings
from trainmark.data.formats.images.image_files import ImageFiles, check_image_files, normalized
from trainmark.data.formats.images.image_folders import warn_of_tables
from trainmark.data.formats.images.image_tree import TABLE_NAME, images_below
from trainmark.data.formats.images.label_table import Row, Table
from trainmark.data.formats.images.name_labels import are_classes, label_in_name, names_warning
from trainmark.data.formats.images.table_cells import PAIRS
from trainmark.data.formats.images.table_choice import Tables
from trainmark.data.formats.label_rules import check_stated_base, label_base, spelling_warnings
from trainmark.data.formats.stated import StatedError
from trainmark.data.split_names import TESTING, TRAINING, plain_split_of, preference
from trainmark.errors import InputError

# With more rows than this, labels that all differ are captions or ids.
_FEW_ROWS = 20


def recognises(path: Path) -> bool:
    return (path.is_dir() or bool(TABLE_NAME.search(path.name))) and Tables(path).describe_the_set()


def check(name: str, path: Path) -> Dataset:
    reader = _Reader(path)
    splits = reader.read()
    reader.note_the_rest(splits)
    return check_image_files(name, path, splits, reader.notes, reader.stated)


def open_splits(dataset: Dataset) -> dict[Split, ImageFiles]:
    return _Reader(dataset.location).read()


class _Reader:
    def __init__(self, path: Path) -> None:
        self._tables = Tables(path)
        self._around = self._tables.around
        self.notes = self._around.layout.notes
        # What was doubtful in the folders no longer counts.
        self.notes.warnings.clear()
        self._table, self.stated = self._tables.training, self._around.stated
        self._check_stated()
        # Until all are known, labels are numbered as they are met.
        self._labels: dict[str, int] = {}
        self._parts: dict[str, ImageFiles] = defaultdict(ImageFiles)
        self._sources: dict[str, Path] = {}
        self._rows = 0
        classes = self._around.layout.classes
        self._class_at = {os.path.normpath(folder): name for name, folder in classes.items()}

    def read(self) -> dict[Split, ImageFiles]:
        self._add(self._table, self._tables.split_of_training)
        if self._tables.split_of_training is None and self._table.split is None:
            self._divide_by_names()
        self._name_numbered_splits()
        for table in self._tables.testing(self._table):
            if self._test_name():
                self.notes.left_out[table.path] = "another split is tested on"
            else:
                self._add(table, self._around.split_at(table.path))
        train, tested = self._training(), self._test_name()
        test = self._parts[tested] if tested else ImageFiles()
        for name, part in self._parts.items():
            if part is not train and part is not test:
                self._leave_out(name, tested)
        self._number(train, test)
        if tested:
            self.notes.warnings += placeholder_warnings(self._sources[tested], test.labels)
        elif self.notes.class_names and self._tables.path.is_dir():
            test = ImageFiles(HeldOut(self._around, self.notes.class_names).images() or ())
        return {"train": train, "test": test}

    def _divide_by_names(self) -> None:
        """RAF-DB has one list, in which every name is like `train_01.jpg` or `test_01.jpg`."""
        if self._parts.keys() != {"train"}:
            return
        every, parts = self._parts["train"], defaultdict[str, ImageFiles](ImageFiles)
        for file, label in zip(every.names(), every.labels, strict=True):
            if not (split := plain_split_of(Path(file).stem.partition("_")[0])):
                return
            parts[split].append(file, label)
        # With one label for each, those words are the classes.
        if "train" in parts and len(set(parts["train"].labels)) > 1:
            self._parts, self._sources = parts, dict.fromkeys(parts, self._table.path)

    def _name_numbered_splits(self) -> None:
        """As in CelebA. Folds are numbered too, but are of much the same size."""
        names, sizes = {"0": "train", "1": "val", "2": "test"}, list(map(len, self._parts.values()))
        if self._parts.keys() != names.keys() or 2 * len(self._parts["0"]) <= sum(sizes):
            return
        for number, name in names.items():
            self._parts[name] = self._parts.pop(number)
            self._sources[name] = self._sources.pop(number)
        self.notes.warnings.append(
            f"the splits 0, 1 and 2 of {self._table.path} are taken as train, val and test. "
            "To state them, write those names there"
        )

    def _check_stated(self) -> None:
        table, stated = self._table, self.stated
        if stated.label == "":
            stated.refuse(["label"], "images while it is null", "Name a column, or remove it")
        lacks_label = "label" not in table.stated and not self._tables.labels_for(table)
        for role, lacks in (("image", "image" not in table.stated), ("label", lacks_label)):
            if lacks and (name := getattr(stated, role)) is not None:
                raise StatedError(
                    f"{stated.file}: {table.path} has no column {name!r} that can be the {role}. "
                    f"It has {some(map(table.heading, range(table.width)), COLUMNS_SHOWN)}."
                )

    def _leave_out(self, split: str, tested: str | None) -> None:
        why = "another split is tested on" if tested else "it has no training class"
        if split not in TESTING:
            why = "neither training nor test data"
            self.notes.warnings.append(
                f"{len(self._parts[split]):,} of the rows of {self._sources[split]} have the split "
                f"{split!r}, and are not read. To use them, name it train or test"
            )
        self.notes.left_out[f"the split {split!r} of {self._sources[split]}"] = why

    def _training(self) -> ImageFiles:
        if name := next((each for each in TRAINING if each in self._parts), None):
            return self._parts[name]
        if not self._parts:
            raise self._unlabelled()
        raise InputError(
            f"{self._table.path} has no training images, but only "
            f"{some(map(repr, self._parts))}. Name the splits train and test."
        )

    def _test_name(self) -> str | None:
        """Labels that no training image has only fill the column, or are of other classes."""
        trained = set(self._training().labels)
        usable = (
            name
            for name, part in self._parts.items()
            if name in TESTING and (self._table.dialect == PAIRS or trained & set(part.labels))
        )
        trained_on = "train" if "train" in self._parts else "trainval"
        return min(usable, key=lambda name: preference(name, trained_on), default=None)

    def _add(self, table: Table, split: str | None) -> None:
        self.notes.left_out[table.path] = ""
        unlabelled, splits_at = 0, {}
        for row, file, label in self._labelled(table):
            self._rows += 1
            if not label:
                unlabelled += 1
                continue
            if (name := row.split if row.split is not None else split) is None:
                folder = file.rpartition("/")[0]
                if folder not in splits_at:
                    splits_at[folder] = self._split_of_folder(Path(folder))
                name = splits_at[folder]
            self._sources.setdefault(name, table.path)
            self._parts[name].append(file, self._labels.setdefault(label, len(self._labels)))
        if unlabelled:
            self.notes.left_out[f"{unlabelled:,} of the rows of {table.path}"] = "no label"
        if unlabelled and table is self._table:
            self.notes.warnings.append(
                f"{unlabelled:,} of the rows of {table.path} have no label, and are not read"
            )

    def _split_of_folder(self, folder: Path) -> str:
        tests = (each for each in self._around.layout.tests if folder.is_relative_to(each))
        return next(map(self._around.split_at, tests), None) or "train"

    def _labelled(self, table: Table) -> Iterator[tuple[Row, str, str]]:
        rows = self._around.located(table)
        # If another table has the stated column, no guess in this one stands in for it.
        is_elsewhere = self.stated.label and "label" not in self._table.stated
        if table.label and not is_elsewhere:
            self._warn_of_column(table)
            return ((row, file, row.label or "") for row, file in rows)
        if other := self._tables.labels_for(table):
            self.notes.left_out[other.path] = ""
            self._warn_of_column(other)
            labels = {file: row.label or "" for row, file in self._around.located(other)}
            return ((row, file, labels.get(file, "")) for row, file in rows)
        if self._around.layout.classes:
            return ((row, file, self._folder_label(file)) for row, file in rows)
        if table.rivals:
            raise InputError(
                f"{table.path} has several columns that could be the label: "
                f"{some(map(table.heading, table.rivals))}. Rename one of them to 'label', or "
                f"{self.stated.advice(label=table.key(table.rivals[0]))}."
            )
        return ((row, file, label_in_name(file)) for row, file in rows)

    def _folder_label(self, file: str) -> str:
        folder = os.path.normpath(file).rpartition("/")[0]
        if folder not in self._class_at:
            path, names = Path(folder), self._around.layout.classes
            above = (self._class_at.get(str(each)) for each in path.parents)
            named = (name for name in map(normalized, reversed(path.parts[-2:])) if name in names)
            self._class_at[folder] = next(filter(None, itertools.chain(above, named)), "")
        return self._class_at[folder]

    def _warn_of_column(self, table: Table) -> None:
        if table.label_is_guessed and (table is self._table or not self._table.label):
            rivals = f", and not {some(map(table.heading, table.rivals))}" if table.rivals else ""
            self.notes.warnings.append(
                f"the labels of {table.path} are taken from column {table.heading(table.label[0])}"
                f"{rivals}. To state the column, head it 'label', or "
                f"{self.stated.advice(label=table.key(table.label[0]))}"
            )

    def _number(self, train: ImageFiles, test: ImageFiles) -> None:
        names, source = list(self._labels), self._table.path
        counts = Counter({names[label]: count for label, count in Counter(train.labels).items()})
        self._check_classes(counts, train)
        used = set(counts) | {names[label] for label in set(test.labels)}
        is_stated = self.stated.first_label is not None
        digits = {name.removeprefix("-") if is_stated else name for name in used}
        is_numbered = all(map(str.isdecimal, digits)) and bool(self._table.label or is_stated)
        numbers = set(map(int, used)) if is_numbered else set()
        # In a table, numbers with gaps are ids, which are numbered as names are.
        if numbers and (is_stated or self._table.dialect == PAIRS or max(numbers) <= len(numbers)):
            check_stated_base(source, numbers, self.stated)
            base = label_base(source, numbers, self.stated)
            labels = {name: int(name) - base.first for name in used}
            self.notes.warnings += base.warnings
        else:
            self.stated.refuse(["first_label"], f"{source}, whose labels are names")
            self.notes.class_names = sorted(used, key=int if is_numbered else str)
            labels = {name: label for label, name in enumerate(self.notes.class_names)}
            if untrained := sorted(used - set(counts)):
                self.notes.warnings.append(
                    f"no training image in {source} has the test images' label {some(untrained)}. "
                    "Each still counts as a class, so mend any that is misspelt"
                )
        final = [labels.get(name, 0) for name in names]
        for part in (train, test):
            part.labels = array("i", map(final.__getitem__, part.labels))

    def _check_classes(self, counts: Counter[str], train: ImageFiles) -> None:
        table = self._table
        if table.dialect == PAIRS and table.label:
            return
        is_stated = table.label or self._tables.labels_for(table) or self._around.layout.classes
        if not is_stated:
            if not are_classes(counts) or self._rows > sum(map(len, self._parts.values())):
                raise self._unlabelled()
            self.notes.warnings.append(names_warning(table.path, train.name(0)))
        elif len(counts) < 2 or len(counts) == len(train) > _FEW_ROWS:
            found = "the same label" if len(counts) < 2 else "a label of its own"
            raise InputError(
                f"every training image in {table.path} has {found}, such as "
                f"{next(iter(counts))[:40]!r}. Head the column of their classes 'label', or "
                f"{self.stated.advice(label='COLUMN')}."
            )
        self.notes.warnings += spelling_warnings(table.path, counts)
        parts = {name: re.split(r"[\s|,;]+", name) for name in counts}
        joined = [name for name, each in parts.items() if each[1:] and set(each) <= counts.keys()]
        if joined:
            self.notes.warnings.append(
                f"some images in {table.path} seem to have several labels, such as '{joined[0]}'. "
                "Each combination is taken as one class"
            )

    def _unlabelled(self) -> InputError:
        return InputError(
            f"{self._table.path} names images, but no column, folder or file name gives their "
            f"classes. Add a column named 'label', or {self.stated.advice(label='COLUMN')}."
        )

    def note_the_rest(self, splits: dict[Split, ImageFiles]) -> None:
        """What only the controller needs to know."""
        train, test = _hashes(splits["train"].names()), _hashes(splits["test"].names())
        source, reasons = self._table.path, self.notes.left_out
        if repeated := int((np.diff(train) == 0).sum()):
            self.notes.warnings.append(
                f"{repeated:,} of the training rows in {source} name an image again, and each row "
                "counts as a sample"
            )
        if shared := _count_among(test, train):
            self.notes.warnings.append(
                f"{shared:,} of the test images are also trained on, since {source} lists them "
                "too. Remove them there"
            )
        layout, listed = self._around.layout, np.sort(np.concatenate([train, test]))
        if self._tables.path.is_dir() and not layout.problem:
            beside = (each for above in layout.trail[:-1] for each in layout.tree.holders(above))
            for folder in (layout.train, *(each for each in beside if each not in layout.trail)):
                found = _hashes(images_below(folder))
                unread = len(found) - _count_among(found, listed)
                what = folder if unread == len(found) else f"{unread:,} of the images in {folder}"
                if unread and not reasons.get(folder):
                    reasons[what] = "not listed with a label in the splits that are read"
        if self._tables.path.is_dir():
            warn_of_tables(self._around, tested=len(test) > 0)
        for table in self._tables.opened():
            reasons.setdefault(table.path, "not used for labels or splits")


def _hashes(files: Iterator[str]) -> npt.NDArray[np.int64]:
    """Sorted. They stand for a set of the names, in a tenth of its memory."""
    return np.sort(np.fromiter(map(hash, map(os.path.normpath, files)), np.int64))


def _count_among(some_hashes: npt.NDArray[np.int64], hashes: npt.NDArray[np.int64]) -> int:
    return int((hashes.take(hashes.searchsorted(some_hashes), mode="clip") == some_hashes).sum())
