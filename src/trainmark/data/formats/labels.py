"""Labels as they are stored, which may be names or count from 1, as classes that count from 0."""

import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trainmark.data.dataset import SPLITS, Split
from trainmark.data.feeds import Array
from trainmark.data.formats.findings import Findings
from trainmark.errors import InputError

UNLABELLED = -1
_MOST_CLASSES = 10**6


class Labels(NamedTuple):
    # For each stored sample, its class or UNLABELLED.
    of: dict[Split, Array]
    classes: int


def number_labels(
    found: Findings, stored: Mapping[Split, Iterable[object]], declared: Sequence[str] = ()
) -> Labels:
    """`declared` has the classes' names, where the file gives them."""
    codes: dict[object, int] = {}
    coded = {
        split: np.array(array("i", (_code(found, codes, label) for label in stored[split])))
        for split in SPLITS
    }
    values = list(codes)
    trained = [values[code] for code in np.unique(coded["train"])]
    if any(isinstance(value, str) for value in trained):
        names = sorted({str(value) for value in trained if value not in (None, UNLABELLED)})
        numbers = {name: number for number, name in enumerate(declared or names)}
        table = [numbers.get(str(value), UNLABELLED) for value in values]
        found.class_names = list(numbers)
        _note_spellings(found, names)
    else:
        first = _first_label(found, {v for v in values if isinstance(v, int)}, bool(declared))
        table = [max(v - first, UNLABELLED) if isinstance(v, int) else UNLABELLED for v in values]
        found.class_names = declared
    classes = max(max(table, default=0) + 1, len(found.class_names), 2)
    if classes > (len(declared) or _MOST_CLASSES) and classes > 2:
        raise InputError(
            f"{found.path} has a label of {classes - 1:,}, and can have only "
            f"{len(declared) or _MOST_CLASSES:,} classes. If another column holds the classes, "
            f"{found.stated.advice(label='COLUMN')}."
        )
    occurring = len({*table} - {UNLABELLED})
    if not found.class_names and found.stated.first_label is None and 2 * occurring < classes:
        found.warnings.append(
            f"the labels of {found.path} make {classes:,} classes, but only {occurring:,} occur. "
            f"For that many, number them without gaps, or {found.stated.advice(first_label=0)}."
        )
    labels = {split: np.array(table, np.int32)[coded[split]] for split in SPLITS}
    _note_unlabelled(found, labels)
    found.choices += [zlib.crc32(each.tobytes()) for each in labels.values()]
    return Labels(labels, classes)


def guess_first_label(found: Findings, lowest: int) -> int:
    """For labels that nothing declares, given the lowest that was seen."""
    if found.stated.first_label is not None:
        return found.stated.first_label
    if lowest < 1:
        return 0
    first = int(lowest == 1)
    found.warnings.append(
        f"the lowest label seen in {found.path} is {lowest}, so labels were taken to count from "
        f"{first}. To state it, {found.stated.advice(first_label=first)}."
    )
    return first


def _code(found: Findings, codes: dict[object, int], label: object) -> int:
    if isinstance(label, str):
        text = unicodedata.normalize("NFKC", label).strip()
        label = int(text) if text.removeprefix("-").isdecimal() else text or None
    elif isinstance(label, float) and (label.is_integer() or label != label):
        label = int(label) if label == label else None
    elif not isinstance(label, int | None):
        raise InputError(
            f"{found.path} has the label {label!r:.80}, which is not one class. If another column "
            f"holds the classes, {found.stated.advice(label='COLUMN')}."
        )
    return codes.setdefault(label, len(codes))


def _first_label(found: Findings, labels: set[int], is_declared: bool) -> int:
    if is_declared:
        return found.stated.first_label or 0
    return guess_first_label(found, min(labels - {UNLABELLED}, default=0))


def _note_spellings(found: Findings, names: Sequence[str]) -> None:
    first_spelt: dict[str, str] = {}
    for name in names:
        if (other := first_spelt.setdefault(name.casefold().rstrip("."), name)) != name:
            found.warnings.append(
                f"{other!r} and {name!r} in {found.path} were taken for two classes. "
                "If they are one, spell them alike."
            )
            return


def _note_unlabelled(found: Findings, labels: Mapping[Split, Array]) -> None:
    for split, of_split in labels.items():
        if not (count := int((of_split == UNLABELLED).sum())):
            continue
        if count == len(of_split) and split == "train":
            raise InputError(f"the training samples of {found.path} have no labels.")
        if count == len(of_split):
            found.leave_out(found.files["test"], "no labels of the training split's classes")
            found.files["test"] = []
            continue
        samples = f"{count:,} of the {len(of_split):,} {split} samples"
        found.left_out.append(f"{samples}: no label of a known class")
        advice = f" If -1 is a class, {found.stated.advice(first_label=-1)}."
        found.warnings.append(
            f"{samples} of {found.path} have no label of a known class, and were left out."
            + ("" if found.class_names else advice)
        )
