"""Which of the tables beside some images to read, and whether they overrule the folders."""

import functools
import itertools
import re
from dataclasses import replace
from pathlib import Path

from trainmark.data.files import child_named, some
from trainmark.data.formats.images.folder_layout import Layout
from trainmark.data.formats.images.held_out import HeldOut
from trainmark.data.formats.images.label_table import Table, open_pairs, with_stated
from trainmark.data.formats.images.listed_images import Surroundings, is_named_as_labels
from trainmark.data.split_names import (
    TESTING,
    TRAINING,
    is_aside,
    other_words,
    plain_split_of,
    preference,
)
from trainmark.errors import InputError

_USUAL_LISTS = ("train.txt", "train_list.txt")


class Tables:
    def __init__(self, path: Path) -> None:
        """Of a folder, or around the one table that the user named."""
        self.path = path
        self._named = child_named(path, *_USUAL_LISTS) if path.is_dir() else path
        self._opened: dict[Path, Table | None] = {}

    @functools.cached_property
    def around(self) -> Surroundings:
        folder = self.path if self.path.is_dir() else self.path.parent
        # Such as Food-101's `meta`, or Hugging Face's `train`.
        if not self.path.is_dir() and (is_aside(folder.name) or plain_split_of(folder.name)):
            folder = folder.parent
        return Surroundings(Layout(folder))

    @property
    def split_of_training(self) -> str | None:
        """None if the training table is of no one split."""
        split = self.around.split_at(self.training.path)
        return split if split in (*TRAINING, None) else "train"

    def describe_the_set(self) -> bool:
        if self._given:
            return True
        if not self.path.is_dir():
            return False
        layout = self.around.layout
        if self._states_columns and self._candidates():
            return True
        if layout.problem:
            tops = [each for each in self._candidates() if each.path.parent in layout.trail]
            return any(is_named_as_labels(each.path) for each in tops)
        if not layout.classes:
            return any(
                is_named_as_labels(each.path) or each.label or each.rivals
                for each in self._candidates()
            ) or any(each.split is not None for each in self._candidates())
        # The folders can be read alone, so a table that merely lies there must not take over.
        held_out = HeldOut(self.around, list(layout.classes))
        if held_out.images(by_names=False):
            if held_out.is_numbered and any(each.label for each in self._of_split(*TRAINING)):
                return True
            files = (file for file in self.around.table_files if file.stem.lower() == "metadata")
            return any(map(self._contradicts_folders, filter(None, map(self._open, files))))
        tables = self._candidates()
        return (
            any(each.split is not None for each in tables)
            or any(self._contradicts_folders(e) for e in tables if is_named_as_labels(e.path))
            or (bool(self._of_split(*TRAINING)) and self._holds_out_from_classes())
        )

    @functools.cached_property
    def training(self) -> Table:
        if self._given:
            return self._given
        tables = self._candidates()
        if not tables:
            raise InputError(f"no list in {self.path} names its training images.")
        for is_better in (
            lambda each: "image" in each.stated,
            lambda each: each.split is not None,
            lambda each: "label" in each.stated,
            lambda each: bool(each.label or each.rivals),
            lambda each: is_named_as_labels(each.path),
            lambda each: each.path.stem.lower() in ("train", "metadata"),
        ):
            tables = list(filter(is_better, tables)) or tables
        first, *others = sorted(tables, key=lambda each: (len(str(each.path)), each.path))
        if len({re.sub(r"\d", "", str(each.path)) for each in tables}) > 1:
            raise InputError(
                f"{self.path} has several lists of training images: "
                f"{some(each.path for each in tables)}. Give --data one of them."
            )
        if others:
            self.around.layout.notes.warnings.append(
                f"{first.path} is read, and not {some((each.path.name for each in others), 3)}. "
                "To read another list, give it to --data"
            )
        return first

    def testing(self, train: Table) -> list[Table]:
        """In order of preference."""
        split, stem = self.around.split_at(train.path), train.path.stem
        if split in TESTING or (split is None and not self.path.is_dir()):
            return []
        mates = [
            file
            for file in self.around.table_files
            if self.around.split_at(file) in TESTING
            and (set(other_words(file.stem)) <= set(other_words(stem)) or _is_usual(file.stem))
        ]
        mates.sort(
            key=lambda file: (
                split == "trainval" and self.around.split_at(file) != "test",
                file.parent != train.path.parent,
                preference(self.around.split_at(file)),
                other_words(file.stem) != other_words(stem),
            )
        )
        # A list whose images are missing is still read, and refused for that.
        is_listed = train.path.suffix.lower() == ".txt"
        opened = (self._open(file) or (open_pairs(file) if is_listed else None) for file in mates)
        found = [_labelled_like(train, each) for each in opened if each]
        for each in found:
            if train.label and not each.label:
                self.around.layout.notes.left_out[each.path] = "no labels"
        return [each for each in found if each.label or not train.label]

    def labels_for(self, table: Table) -> Table | None:
        """A table of every image's label, beside lists that only name each split's images."""
        found = [
            each for each in self._of_split(None) if each.label and is_named_as_labels(each.path)
        ]
        if self.around.stated.label:
            found = [each for each in self._of_split(None) if "label" in each.stated]
        return found[0] if len(found) == 1 and found[0] is not table else None

    @property
    def _states_columns(self) -> bool:
        return (self.around.stated.image, self.around.stated.label) != (None, None)

    def opened(self) -> list[Table]:
        return list(filter(None, self._opened.values()))

    @functools.cached_property
    def _given(self) -> Table | None:
        """The table that the user named, or the usual list of names and labels."""
        if not (self._named and self._named.is_file()):
            return None
        pairs = open_pairs(self._named)
        if self.path.is_dir() and not pairs:
            return None
        return self._open(self._named) or (pairs and with_stated(pairs, self.around.stated))

    def _open(self, file: Path) -> Table | None:
        if file not in self._opened:
            self._opened[file] = self.around.open(file)
        return self._opened[file]

    def _of_split(self, *splits: str | None) -> list[Table]:
        files = (file for file in self.around.table_files if self.around.split_at(file) in splits)
        return list(filter(None, map(self._open, files)))

    def _candidates(self) -> list[Table]:
        return self._of_split("train") or self._of_split("trainval") or self._of_split(None)

    def _class_folders_of(self, table: Table) -> list[tuple[Path | None, str | None]]:
        """For each of the first rows, with its label."""
        classes = set(self.around.layout.classes.values())
        found = []
        try:
            for row, file in itertools.islice(self.around.located(table), len(table.sample)):
                inside = next((each for each in Path(file).parents if each in classes), None)
                found.append((inside, row.label))
        except InputError:  # It is refused only if it is read.
            return found
        return found

    def _contradicts_folders(self, table: Table) -> bool:
        """Whether images of one folder have different labels, or each is in several folders."""
        pairs = {pair for pair in self._class_folders_of(table) if all(pair)}
        if pairs or not table.label:
            # A table that is sorted by label starts with one label, in whatever folders.
            is_one_label = len({label for _, label in pairs}) == 1
            return len(pairs) > (1 if is_one_label else len({folder for folder, _ in pairs}))
        names, labels = table.column(table.image), set(table.column(table.label[0]))
        return (
            len(set(names)) == len(names)
            and len(labels - self.around.layout.classes.keys()) > 1
            and all(len(self.around.files_named(name)) > 1 for name in names)
        )

    def _holds_out_from_classes(self) -> bool:
        rows = (row for table in self._of_split(*TESTING) for row in self._class_folders_of(table))
        return any(folder for folder, _ in rows)


def _is_usual(stem: str) -> bool:
    """Such as `val_list`, and not one of several numbered partitions."""
    return bool(plain_split_of(stem)) and not re.search(r"\d", stem)


def _labelled_like(train: Table, test: Table) -> Table:
    headings = [train.header[index] for index in train.label if index < len(train.header)]
    if not (headings and test.header):
        return test
    if set(headings) <= set(test.header):
        return replace(test, label=tuple(map(test.header.index, headings)), rivals=())
    # Any other column of the training table is something else than the label.
    is_other = test.rivals or any(test.header[index] in train.header for index in test.label[:1])
    return replace(test, label=(), rivals=()) if is_other else test
