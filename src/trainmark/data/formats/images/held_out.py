"""The labels of a test folder: from its class folders, a table, or its files' names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trainmark.data.formats.images.image_tree import images_below
from trainmark.data.formats.images.label_table import Table, label_in
from trainmark.data.formats.images.listed_images import Surroundings
from trainmark.data.formats.images.name_labels import label_in_name, names_warning
from trainmark.data.split_names import TESTING, other_words, split_of
from trainmark.errors import InputError

_Labelled = Iterator[tuple[str, int]]
# Kaggle's ImageNet keeps its tables so far above ILSVRC/Data/CLS-LOC.
_LEVELS_ABOVE = 3
_ANSWERS = re.compile(r"solution|truth|answer", re.IGNORECASE)


class HeldOut:
    def __init__(self, around: Surroundings, classes: Sequence[str]) -> None:
        self._around, self._layout, self._classes = around, around.layout, classes
        self._notes = around.layout.notes
        # Whether a table's numbers had to be matched to the classes by their order.
        self.is_numbered = False
        numbered = list(enumerate(classes))
        self._labels = {label_in(name).casefold(): label for label, name in numbered}
        self._labels |= {name: label for label, name in numbered}
        # `train/train_cat` and `test/test_cat` are of one class.
        bare = {tuple(other_words(name)): label for label, name in numbered}
        self._bare = bare if len(bare) == len(classes) else {}

    def images(self, *, by_names: bool = True) -> _Labelled | None:
        """Of the first test folder that has labels. They are listed only as they are asked for."""
        if self._layout.test_classes:
            return self._inside_classes()
        found = None
        for folder in self._layout.tests:
            if found:
                self._notes.left_out.setdefault(folder, "another split is tested on")
                continue
            found = self._by_folders(folder) or self._by_table(folder)
            found = found or (self._by_names(folder) if by_names else None)
            unlabelled = "no class folder, table or file name gives its images a training class"
            self._notes.left_out[folder] = "" if found else unlabelled
        return found

    def _label(self, name: str) -> int | None:
        return self._labels.get(name, self._labels.get(label_in(name).casefold()))

    def _folder_label(self, name: str) -> int | None:
        label = self._label(name)
        is_marked = split_of(name) in TESTING or all(map(split_of, self._classes))
        return self._bare.get(tuple(other_words(name))) if label is None and is_marked else label

    def _inside_classes(self) -> _Labelled:
        split = split_of(self._layout.tests[0].name)
        for folder in self._layout.tests:
            label = self._label(self._layout.test_classes.get(folder, ""))
            if split_of(folder.name) == split and label is not None:
                self._notes.left_out[folder] = ""
                yield from ((image, label) for image in images_below(folder))
            else:
                self._notes.left_out[folder] = "another split is tested on"

    def _by_folders(self, folder: Path) -> _Labelled | None:
        while True:
            found = {
                name: each
                for name in self._classes
                if "/" in name and self._layout.tree.holds_images(each := folder / name)
                if each.is_dir()
            } or self._layout.class_folders(folder)
            if any(self._folder_label(name) is not None for name in found):
                return self._in_folders(found)
            if len(inner := self._layout.tree.holders(folder)) != 1:
                return None
            folder = inner[0]

    def _in_folders(self, folders: dict[str, Path]) -> _Labelled:
        for name, folder in folders.items():
            if (label := self._folder_label(name)) is not None:
                yield from ((image, label) for image in images_below(folder))
            elif self._by_folders(folder):
                self._notes.left_out[folder] = "a second copy of the classes beside it"
            else:
                raise InputError(f"{folder} is not one of the classes in {self._layout.train}.")

    def _by_table(self, folder: Path) -> _Labelled | None:
        numbered, stated = None, self._around.stated
        numbers = {
            str(label + (stated.first_label or 0)): label for label in range(len(self._classes))
        }
        for file in self._tables_for(folder):
            if not (table := self._around.open(file, within=folder)):
                continue
            for index in dict.fromkeys([*table.label, *range(len(table.sample[0]))]):
                if index != table.image and None not in map(self._label, table.column(index)):
                    one_hot = len(table.label) > 1
                    return self._in_table(
                        table if one_hot else replace(table, label=(index,)), folder
                    )
            labels = {row.label for row in itertools.islice(table.rows(), len(table.sample))}
            if len(table.label) > 1 and all(self._label(each or "") is not None for each in labels):
                return self._in_table(table, folder)
            if labels <= numbers.keys():
                numbered = numbered or table
        if not numbered:
            return None
        self.is_numbered = True
        self._labels |= numbers
        self._notes.warnings.append(
            f"the labels in {numbered.path} are taken to count the class folders from "
            f"{stated.first_label or 0}, in the order of their names. To state the classes, write "
            "their names there"
        )
        return self._in_table(numbered, folder)

    def _tables_for(self, folder: Path) -> Iterator[Path]:
        for file in self._around.table_files:
            if self._around.split_at(file) in TESTING or _ANSWERS.search(file.name):
                yield file
        for above in list(self._layout.path.absolute().parents)[:_LEVELS_ABOVE]:
            yield from filter(Path.is_file, [above / f"LOC_{folder.name}_solution.csv"])

    def _in_table(self, table: Table, folder: Path) -> _Labelled:
        self._notes.left_out[table.path] = ""
        labels = []
        for row, file in self._around.located(table, within=folder):
            if (label := self._label(row.label or "")) is None:
                raise InputError(
                    f"{table.path}, line {row.line}: '{row.label}' is not one of the classes in "
                    f"{self._layout.train}."
                )
            labels.append(label)
            yield file, label
        self._notes.warnings += placeholder_warnings(table.path, labels)
        if (unlisted := sum(1 for _ in images_below(folder)) - len(labels)) > 0:
            self._notes.left_out[f"{unlisted:,} of the images in {folder}"] = (
                f"not in {table.path.name}"
            )

    def _by_names(self, folder: Path) -> _Labelled | None:
        if any(self._label(label_in_name(image)) is None for image in images_below(folder)):
            return None
        if first := next(images_below(folder), None):
            self._notes.warnings.append(names_warning(folder, first))
        return ((image, self._label(label_in_name(image)) or 0) for image in images_below(folder))


def placeholder_warnings(source: Path, labels: Sequence[int]) -> list[str]:
    if len(labels) < 4 or len(set(labels)) > 1:
        return []
    return [
        f"every test image in {source} has the same label. If that only fills the column, the "
        "accuracy means nothing: remove the file"
    ]
