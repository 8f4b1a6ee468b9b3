"""Every kind of format has the same words for its splits."""

from pathlib import Path

import pytest

from support.datasets import write_files
from support.formats import jpeg
from trainmark.data.check import check_dataset

KINDS = {
    "folders": lambda name, count: {
        f"{name}/{c}/{n}.jpg": jpeg() for c in "ab" for n in range(count)
    },
    "lists": lambda name, count: (
        {f"{name}.txt": "".join(f"{name}{n}.jpg {n % 2}\n" for n in range(2 * count))}
        | {f"{name}{n}.jpg": jpeg() for n in range(2 * count)}
    ),
    "text": lambda name, count: {f"{name}.txt": "a\n" * count},
    "jsonl": lambda name, count: {f"{name}.jsonl": '{"text": "a"}\n' * count},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "names",
    [
        ("training", "evaluation"),
        ("traindataset", "validationset", "testing"),
        ("train", "test", "eval"),
        ("trainval", "test", "val"),
    ],
)
def test_the_first_is_trained_on_and_the_second_tested_on(kind, names):
    for name, count in zip(names, (4, 2, 1), strict=False):
        write_files("set", KINDS[kind](name, count))
    dataset = check_dataset(Path("set"))
    assert (dataset.count("train"), dataset.count("test")) == (8, 4)
