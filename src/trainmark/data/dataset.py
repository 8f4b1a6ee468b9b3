"""What is known of a data set once it has been checked, and the pieces that readers yield."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy.typing as npt

from trainmark.case import SYNTHETIC

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Part:
    """One file's worth of samples."""

    name: str
    split: Split
    samples: int


@dataclass(frozen=True, kw_only=True)
class Dataset:
    format: str
    path: str | None
    input_shape: tuple[int, ...]
    classes: int
    parts: tuple[Part, ...]

    def samples(self, split: Split) -> int:
        return sum(part.samples for part in self.parts if part.split == split)

    @property
    def is_synthetic(self) -> bool:
        return self.format == SYNTHETIC


def synthetic_dataset(input_shape: tuple[int, ...], classes: int, samples: int) -> Dataset:
    parts = (Part(SYNTHETIC, "train", samples),)
    return Dataset(
        format=SYNTHETIC, path=None, input_shape=input_shape, classes=classes, parts=parts
    )


class Chunk(NamedTuple):
    """Consecutive samples of one part: bytes as samples x height x width x channels."""

    part: str
    split: Split
    images: npt.NDArray[Any]
    labels: npt.NDArray[Any]
