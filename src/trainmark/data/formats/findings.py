"""What a reader of shards or text finds out while it looks through their files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainmark.data.dataset import Dataset, Split
from trainmark.data.files import some
from trainmark.data.fingerprint import fingerprint
from trainmark.data.formats.stated import read_stated
from trainmark.data.notes import Notes


class Findings(Notes):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.stated = path, read_stated(path)
        self.files: dict[Split, list[Path]] = {"train": [], "test": []}
        # What else decides the samples, such as the columns that are read.
        self.choices: list[object] = []

    def name(self, file: Path) -> str:
        """From the folder that the patterns in `trainmark.json` count from."""
        return os.path.relpath(file, self.stated.file.parent)

    def leave_out(self, files: Sequence[Path], reason: str) -> None:
        if files:
            self.left_out[some(map(self.name, files))] = reason

    def describe(self, dataset: Dataset) -> Dataset:
        train, test = self.files["train"], self.files["test"]
        return replace(
            self.add_to(dataset),
            fingerprint=fingerprint([*train, *test], [len(train), *self.choices]),
            stated_in=str(self.stated.file),
        )
