"""Whether numbered labels count from 0 or from 1, which no format states."""

from collections.abc import Collection


def first_label(labels: Collection[int]) -> int:
    """Of the distinct labels of every split: 1 if they are exactly 1 to N."""
    return int(len(labels) > 1 and min(labels) == 1 and max(labels) == len(labels))


def label_warnings(source: object, labels: Collection[int]) -> list[str]:
    count, highest = len(labels), max(labels)
    if first_label(labels):
        return [
            f"the labels in {source} run from 1 to {highest}, so they are taken to count from 1. "
            f"If there is also a class 0, give --classes {highest + 1}"
        ]
    if count <= highest:
        return [
            f"the labels in {source} are taken to count from 0, which makes {highest + 1:,} "
            f"classes, but only {count:,} occur. For that many, number them from 0 without gaps"
        ]
    return []
