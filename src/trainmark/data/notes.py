"""What a reader has to say of a data set, besides its samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from trainmark.data.dataset import Dataset


@dataclass
class Notes:
    """Gathered while a set is read, for the fields of `Dataset` that have these names."""

    class_names: Sequence[str] = ()
    # The reason for each. It is empty for what was read after all.
    left_out: dict[Path | str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_to(self, dataset: Dataset) -> Dataset:
        left_out = sorted(f"{what}: {why}" for what, why in self.left_out.items() if why)
        return replace(
            dataset,
            class_names=tuple(self.class_names) or dataset.class_names,
            left_out=(*dataset.left_out, *left_out),
            warnings=tuple(dict.fromkeys([*dataset.warnings, *self.warnings])),
        )
