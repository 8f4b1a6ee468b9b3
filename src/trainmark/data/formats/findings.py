"""What a reader finds out about a data set while it looks through its files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.fingerprint import fingerprint
from trainmark.data.formats.stated import read_stated

_NAMES_SHOWN = 4


class Findings:
    def __init__(self, path: Path) -> None:
        self.path, self.stated = path, read_stated(path)
        self.files: dict[Split, list[Path]] = {"train": [], "test": []}
        # What else decides the samples, such as the columns that are read.
        self.choices: list[object] = []
        self.class_names: Sequence[str] = ()
        self.left_out: list[str] = []
        self.warnings: list[str] = []

    def name(self, file: Path) -> str:
        return str(file.relative_to(self.stated.file.parent))

    def leave_out(self, files: Sequence[Path], reason: str) -> None:
        if files:
            self.left_out.append(f"{listed(map(self.name, files))}: {reason}")

    def describe(self, dataset: Dataset) -> Dataset:
        train, test = self.files["train"], self.files["test"]
        return replace(
            dataset,
            fingerprint=fingerprint([*train, *test], [len(train), *self.choices]),
            class_names=tuple(self.class_names),
            left_out=tuple(self.left_out),
            warnings=tuple(self.warnings),
        )


def listed(names: Iterable[str], most: int = _NAMES_SHOWN) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" * (len(every) > most))
