"""What a row of the table of formats holds. Its kind is what its data opens as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from trainmark.data.dataset import Chunk, Dataset, Split
from trainmark.data.decoding import ImageSet
from trainmark.data.tokenized import Tokenized


@dataclass(frozen=True, kw_only=True)
class Format:
    # As records store it.
    name: str
    # How the message that lists the formats words it, and its place in that list.
    title: str
    title_place: int
    # No distinct format can be mistaken for another, so a path that holds two is refused.
    distinct: bool = False
    # The keys of `trainmark.json` that it heeds. Any other is refused.
    heeds: tuple[str, ...] = ()
    recognises: Callable[[Path], bool]
    # Given `name` and a recognised path. Only the controller checks, so it may use any package.
    check: Callable[[str, Path], Dataset]


@dataclass(frozen=True, kw_only=True)
class ArrayFormat(Format):
    """Small, equal images, which are held in memory."""

    open: Callable[[Path], Iterator[Chunk]]


@dataclass(frozen=True, kw_only=True)
class ImageFormat(Format):
    """Encoded images, which are read from disk as training needs them."""

    open: Callable[[Dataset], Mapping[Split, ImageSet]]


@dataclass(frozen=True, kw_only=True)
class TextFormat(Format):
    """Token ids, for any of the text tasks."""

    open: Callable[[Dataset], Tokenized]
