"""Labels that only the files' names give, as in `cat.0.jpg` or `Abyssinian_12.jpg`."""

import re
from collections import Counter

from trainmark.data.files import EXTENSION
from trainmark.data.formats.images.image_files import normalized
from trainmark.data.split_names import GENERIC, split_of, words

_NAME = re.compile(rf"([^\W\d_]\D*?[^\W\d_])[-_. (]*\d+\)?{EXTENSION}", re.IGNORECASE)
# What cameras and programs call their files.
_NO_CLASS = re.compile(r"dsc[fn]?|pxl|gopr|dji|pic|frame|scan|screenshot|sample|copy|mask|aug|id")


def label_in_name(file: str) -> str:
    """Empty if it has none."""
    match = _NAME.fullmatch(normalized(file.rpartition("/")[2]))
    return match[1] if match else ""


def are_classes(counts: Counter[str]) -> bool:
    """Given how many images have each label."""
    if "" in counts or not 2 <= len(counts) <= counts.total() / 2:
        return False
    return not any(
        _NO_CLASS.fullmatch(word) or GENERIC.fullmatch(word) or split_of(word)
        for label in counts
        for word in (words(label)[0], words(label)[-1])
    )


def names_warning(source: object, example: str) -> str:
    return (
        f"the labels of {source} are taken from the files' names, such as "
        f"'{label_in_name(example)}' from {example.rpartition('/')[2]}. To state them, sort the "
        "images into a folder for each class, or add a train.csv with the columns image and label"
    )
