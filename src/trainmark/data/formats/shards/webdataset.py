"""WebDataset: tar shards, in which a sample is the adjacent files that share a name.

A plain shard is indexed, and read in any order. A compressed one can be read only from its start.
"""

import itertools
import json
import os
import re
import sys
import tarfile
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainmark.data.dataset import SPLITS, Dataset, Split
from trainmark.data.decoding import Encoded, ImageSet, check_size
from trainmark.data.feeds import Array
from trainmark.data.files import EXTENSION, naming_errors, open_decompressed, some
from trainmark.data.formats.columns import Columns, Kind, flattened, kinds_of
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.labels import number_labels
from trainmark.data.formats.row_splits import RowSplits
from trainmark.data.formats.shards.shard_check import check_shards
from trainmark.data.formats.split_files import files_below, find_shards
from trainmark.data.grouped import Group, GroupedImages
from trainmark.data.split_names import TESTING, TRAINING, plain_split_of
from trainmark.errors import InputError

_NAME = re.compile(r".*\.(?:tar|tar\.gz|tgz|tar\.(?:bz2|xz|zst))", re.IGNORECASE | re.DOTALL)
_IMAGE = re.compile(rf".*{EXTENSION}", re.IGNORECASE)
_SAMPLES_SNIFFED = 4
# No label is longer, so a longer file is not read in search of one.
_LONGEST_LABEL = 2**20


class _Member(NamedTuple):
    offset: int
    size: int
    # None, unless it was asked for.
    content: bytes | None


def recognises(path: Path) -> bool:
    for shard in itertools.islice(files_below(path, _NAME), _SAMPLES_SNIFFED):
        if shard.suffix in (".bz2", ".xz", ".zst"):
            return bool(re.search(r"\d\.tar", shard.name))
        try:
            for _, sample in itertools.islice(_samples(shard), _SAMPLES_SNIFFED):
                if len(sample) > 1 and any(map(_is_image, sample)):
                    return True
        except InputError:
            # Only a numbered file is surely a damaged shard, and not some other archive.
            return bool(re.search(r"\d\.t", shard.name))
    return False


def check(name: str, path: Path) -> Dataset:
    return check_shards(name, *_read(path))


def open_splits(dataset: Dataset) -> Mapping[Split, ImageSet]:
    return _read(dataset.location)[1]


def _read(path: Path) -> tuple[Findings, dict[Split, ImageSet], int]:
    found = find_shards(path, files_below(path, _NAME))
    first = itertools.chain.from_iterable(_samples(each, ".*") for each in found.files["train"])
    samples = dict(itertools.islice(first, _SAMPLES_SNIFFED))
    columns = Columns(found, _kinds(samples, found.stated.label))
    image = columns.choose("image", columns.free("image"))
    label = columns.choose("label", [name for name in ("json",) if name in columns.kinds])
    divider = columns.choose_split()
    columns.leave_out_others()
    indexes = {split: _Index(found.files[split], image, label, divider) for split in SPLITS}
    named = set(indexes["train"].splits)
    tests = sorted(named.intersection(TESTING))
    # Beside other folders, those named `train` and `test` may be classes.
    if not divider and "" in named and tests and named.intersection(TRAINING):
        found.warnings.append(
            f"the training shards of {path} also hold samples of {some(tests)}, and those are "
            "trained on. To hold them out, write each split to shards of its own"
        )
    rows = RowSplits(found, indexes["train"].splits if divider or "" not in named else ())
    if found.files["test"] == found.files["train"]:
        indexes["test"] = indexes["train"]
    labels = number_labels(found, {s: rows.select(s, indexes[s].labels) for s in SPLITS})
    for index in indexes.values():
        index.labels, index.splits = [], []
    grouped = any(map(_is_compressed, [*found.files["train"], *found.files["test"]]))
    splits: dict[Split, ImageSet] = {
        split: GroupedImages(index.groups(), rows.spread(split, labels.of[split]))
        if grouped
        else _Shards(index, rows.spread(split, labels.of[split]))
        for split, index in indexes.items()
    }
    return found, splits, labels.classes


class _Index:
    def __init__(self, files: list[Path], image: str, label: str, divider: str | None) -> None:
        self.files, self._image = files, image
        self.firsts, self.offsets, self.sizes = [0], array("q"), array("q")
        # Of each sample, until the labels are numbered. A split is empty if nothing names it.
        self.labels: list[object] = []
        self.splits: list[str] = []
        self._scan(label, divider)

    def _scan(self, label: str, divider: str | None) -> None:
        wanted = f"{re.escape(label)}|{re.escape(label.partition('json.')[0])}json"
        wanted += f"|json|{divider}" if divider else ""
        for file in self.files:
            for key, sample in _samples(file, wanted):
                name = f"{file}, sample {key},"
                image = sample.get(self._image) or self._other_format(sample)
                if not image:
                    raise InputError(
                        f"{name} has no .{self._image} file. A sample's files must follow each "
                        "other, as 'tar --sort=name' puts them."
                    )
                self.offsets.append(image.offset)
                self.sizes.append(image.size)
                values = _values(name, sample)
                split = values.get(divider) if divider else _split_of(key.rpartition("/")[0])
                self.splits.append(sys.intern(str(split)))
                value = values.get(label)
                self.labels.append(sys.intern(value) if isinstance(value, str) else value)
            self.firsts.append(len(self.offsets))

    def groups(self) -> list[Group]:
        return [
            Group(str(file), 0, end - start, sum(self.sizes[start:end]), partial(self._read, shard))
            for shard, file in enumerate(self.files)
            for start, end in [self.firsts[shard : shard + 2]]
        ]

    def _read(self, shard: int) -> Iterator[bytes]:
        with naming_errors(self.files[shard]), open_decompressed(self.files[shard]) as file:
            for row in range(self.firsts[shard], self.firsts[shard + 1]):
                check_size(f"an image of {self.files[shard]}", self.sizes[row])
                file.seek(self.offsets[row])
                yield file.read(self.sizes[row])

    def _other_format(self, sample: Mapping[str, _Member]) -> _Member | None:
        stem = self._image.rpartition(".")[0]
        alike = (name for name in sample if _is_image(name) and name.rpartition(".")[0] == stem)
        return next(map(sample.get, alike), None)


class _Shards:
    def __init__(self, index: _Index, labels: Array) -> None:
        self._index, self._labels, self._rows = index, labels, np.flatnonzero(labels >= 0)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> Encoded:
        index, row = self._index, int(self._rows[number])
        shard = bisect_right(index.firsts, row) - 1
        name = f"{index.files[shard]}, sample {row - index.firsts[shard] + 1},"
        check_size(name, index.sizes[row])
        with naming_errors(name), index.files[shard].open("rb", buffering=0) as file:
            content = os.pread(file.fileno(), index.sizes[row], index.offsets[row])
        return Encoded(name, content, int(self._labels[row]))


@lru_cache
def _split_of(folders: str) -> str:
    return next(filter(None, map(plain_split_of, folders.split("/")[:2])), "")


def _samples(shard: Path, wanted: str = "") -> Iterator[tuple[str, dict[str, _Member]]]:
    """Each one's key, and its files by what follows the first dot of their names."""
    for key, members in itertools.groupby(_members(shard, re.compile(wanted)), lambda m: m[0]):
        yield key, {ending: member for _, ending, member in members}


def _members(shard: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, str, _Member]]:
    if shard.suffix in (".bz2", ".xz", ".zst"):
        raise InputError(f"{shard} is compressed, and not with gzip. Unpack the shards to .tar.")
    with (
        naming_errors(shard),
        open_decompressed(shard) as file,
        tarfile.open(fileobj=file, mode="r:") as archive,
    ):
        while member := archive.next():
            # It would keep every header.
            archive.members.clear()  # type: ignore[attr-defined]
            folder, slash, name = member.name.rpartition("/")
            stem, _, ending = name.partition(".")
            if not (stem and ending and (member.isfile() or member.islnk() or member.issym())):
                continue
            if not member.isfile():
                raise InputError(f"{shard} holds a link, {member.name}. Pack the files themselves.")
            content, ending = None, ending.lower()
            if member.size <= _LONGEST_LABEL and wanted.fullmatch(ending):
                content = file.read(member.size)
            yield folder + slash + stem, ending, _Member(member.offset_data, member.size, content)
        # tarfile takes a cut or damaged header for the end, which should be a block of zeros.
        if not file.tell() > archive.offset or any(file.read(tarfile.BLOCKSIZE)):
            raise EOFError


def _kinds(samples: Mapping[str, Mapping[str, _Member]], label: str | None) -> dict[str, Kind]:
    records = [_values(f"sample {key}", sample) for key, sample in samples.items()]
    kinds = kinds_of(records)
    # timm's shards repeat the class in the JSON, which makes it no rival.
    for name in kinds.keys() - {"cls", label} if "cls" in kinds else ():
        if all(str(each.get(name)) == str(each.get("cls")).strip() for each in records):
            kinds[name] = "other"
    # Of the first alone, since the others may hold the same image in another format.
    images = filter(_is_image, next(iter(samples.values()), {}))
    return kinds | dict.fromkeys(images, "image")


def _values(name: str, sample: Mapping[str, _Member]) -> dict[str, object]:
    values: dict[str, object] = {}
    for ending, (_, _, content) in sample.items():
        if content is None or _is_image(ending):
            continue
        text = content.decode("utf-8-sig", "replace")
        if not ending.endswith("json"):
            values[ending] = [] if "\0" in text else text
            continue
        try:
            values[ending] = json.loads(text)
        except ValueError as error:
            raise InputError(f"{name} has a .{ending} file that is not JSON ({error}).") from None
    return flattened(values)


def _is_image(ending: str) -> bool:
    return bool(_IMAGE.fullmatch(f".{ending}"))


def _is_compressed(shard: Path) -> bool:
    with naming_errors(shard), shard.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"
