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
from trainmark.data.formats.label_rules import MOST_CLASSES, label_base, spelling_warnings
from trainmark.errors import InputError

UNLABELLED = -1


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
        found.stated.refuse(["first_label"], f"{found.path}, whose labels are names")
        names = sorted({str(value) for value in trained if value not in (None, UNLABELLED)})
        numbers = {name: number for number, name in enumerate(declared or names)}
        table = [numbers.get(str(value), UNLABELLED) for value in values]
        found.class_names = list(numbers)
        found.warnings += spelling_warnings(found.path, names)
    else:
        first = _first_label(found, {v for v in values if isinstance(v, int)}, bool(declared))
        table = [max(v - first, UNLABELLED) if isinstance(v, int) else UNLABELLED for v in values]
        found.class_names = declared
    classes = max(max(table, default=0) + 1, len(found.class_names), 2)
    if classes > (len(declared) or MOST_CLASSES) and classes > 2:
        raise InputError(
            f"{found.path} has a label of {classes - 1:,}, and can have only "
            f"{len(declared) or MOST_CLASSES:,} classes. If another column holds the classes, "
            f"{found.stated.advice(label='COLUMN')}."
        )
    labels = {split: np.array(table, np.int32)[coded[split]] for split in SPLITS}
    _note_unlabelled(found, labels)
    found.choices += [zlib.crc32(each.tobytes()) for each in labels.values()]
    return Labels(labels, classes)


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
    base = label_base(found.path, {label for label in labels if label >= 0}, found.stated)
    found.warnings += base.warnings
    return base.first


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
        found.left_out[samples] = "no label of a known class"
        advice = f". If -1 is a class, {found.stated.advice(first_label=-1)}"
        found.warnings.append(
            f"{samples} of {found.path} have no label of a known class, and are left out"
            + ("" if found.class_names else advice)
        )
