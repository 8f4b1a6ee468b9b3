"""The rules for labels that every format shares: where numbers start, and which names are alike."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from trainmark.data.files import some
from trainmark.data.formats.stated import Stated
from trainmark.errors import InputError

MOST_CLASSES = 10**6


class LabelBase(NamedTuple):
    # What is stored for the class that is trained as 0.
    first: int
    warnings: tuple[str, ...] = ()


def label_base(
    source: object, labels: Collection[int], stated: Stated, *, is_sample: bool = False
) -> LabelBase:
    """Given the distinct labels of every split. Unless it is stated, 1 if they are exactly 1 to N.

    Gaps say nothing in a sample of the labels.
    """
    if stated.first_label is not None:
        return LabelBase(stated.first_label)
    lowest, highest = min(labels, default=0), max(labels, default=-1)
    if lowest == 1 < highest and (is_sample or highest == len(labels)):
        guess = (
            f"the labels in {source} run from 1 to {highest:,}, so they are taken to count from 1. "
            f"To state it, {stated.advice(first_label=1)}, or 0 if there is also a class 0"
        )
        return LabelBase(1, (guess,))
    if len(labels) > highest or (is_sample and lowest == 0):
        return LabelBase(0)
    occur = f"occur{' among those checked' * is_sample}"
    guess = (
        f"the labels in {source} are taken to count from 0, which makes {highest + 1:,} classes, "
        f"but only {len(labels):,} {occur}. For that many, number them without gaps. To keep the "
        f"gaps, {stated.advice(first_label=0)}"
    )
    return LabelBase(0, (guess,))


def check_stated_base(source: object, labels: Collection[int], stated: Stated) -> None:
    """For a format in which every sample has a class."""
    if (first := stated.first_label) is None:
        return
    if min(labels) < first:
        raise InputError(
            f"{source} has the label {min(labels)}, but labels are stated to count from {first}. "
            f"If it is a class, {stated.advice(first_label=min(labels))}."
        )
    if max(labels) - first >= MOST_CLASSES:
        raise InputError(
            f"{source} has the label {max(labels):,}, which makes over {MOST_CLASSES:,} classes if "
            f"labels count from {first}. Mend or remove 'first_label' in {stated.file}."
        )


def spelling_warnings(source: object, names: Collection[str]) -> list[str]:
    spelt = {name: unicodedata.normalize("NFKC", name).casefold().strip(".\0") for name in names}
    counts = Counter(spelt.values())
    if not (alike := sorted(name for name in names if counts[spelt[name]] > 1)):
        return []
    return [
        f"the labels {some(map(repr, alike))} in {source} hardly differ, and are taken as "
        "different classes. If they are one, spell them alike"
    ]
