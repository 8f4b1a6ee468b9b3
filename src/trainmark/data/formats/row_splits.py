"""Splits that a column gives, where one file holds both training and test samples."""

import itertools
from array import array
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from trainmark.data.dataset import Split
from trainmark.data.feeds import Array
from trainmark.data.files import some
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.labels import UNLABELLED
from trainmark.data.split_names import TESTING, TRAINING, plain_split_of, preference

_Row = TypeVar("_Row")


class RowSplits:
    def __init__(self, found: Findings, column: Iterable[object]) -> None:
        """Given its value in each row of the training files, which may become test files too."""
        self._kept: dict[Split, Array] = {}
        codes: dict[str, int] = {}
        coded = np.array(array("i", (codes.setdefault(str(each), len(codes)) for each in column)))
        splits = list(map(plain_split_of, codes))
        train = next((name for name in TRAINING if name in splits), None)
        tests = [name for name in TESTING if name in splits]
        if not (train and tests):
            if len(codes) > 1 and (any(splits) or all(map(str.isdigit, codes))):
                found.warnings.append(
                    f"the rows of {found.path} have the splits {some(map(repr, codes))}, and all "
                    "are trained on. To hold some out, name the splits train and test"
                )
            return
        chosen: dict[Split, str] = {"train": train}
        if not found.files["test"]:
            chosen["test"] = min(tests, key=lambda name: preference(name, train))
            found.files["test"] = list(found.files["train"])
        for split, name in chosen.items():
            self._kept[split] = np.array([each == name for each in splits])[coded]
        for value, named in zip(codes, splits, strict=True):
            if named not in chosen.values():
                found.left_out[f"the rows of the split {value!r}"] = "another split is read"
        if unknown := [value for value, named in zip(codes, splits, strict=True) if not named]:
            found.warnings.append(
                f"the rows of {found.path} with the split {some(map(repr, unknown))} are not read. "
                "To use them, name it train or test"
            )

    def select(self, split: Split, rows: Iterable[_Row]) -> Iterator[_Row]:
        return itertools.compress(rows, self._kept[split]) if split in self._kept else iter(rows)

    def spread(self, split: Split, labels: Array) -> Array:
        """The selected rows' labels among all rows, of which the others have none."""
        if split not in self._kept:
            return labels
        every = np.full(len(self._kept[split]), UNLABELLED, labels.dtype)
        every[self._kept[split]] = labels
        return every
