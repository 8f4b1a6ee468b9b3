"""Images and their labels in Parquet, as Hugging Face's `datasets` writes them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from trainmark.data.dataset import SPLITS, Dataset, Split
from trainmark.data.decoding import ImageSet
from trainmark.data.formats.columns import Columns
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.images.image_files import ImageFiles
from trainmark.data.formats.labels import number_labels
from trainmark.data.formats.row_splits import RowSplits
from trainmark.data.formats.shards import parquet
from trainmark.data.formats.shards.shard_check import check_shards
from trainmark.data.formats.split_files import files_below
from trainmark.data.grouped import ROWS_AT_ONCE, Group, GroupedImages
from trainmark.errors import InputError


def recognises(path: Path) -> bool:
    """A file that cannot be read is left to Parquet's text, whose check says why."""
    folders = {file.parent: file for file in files_below(path, parquet.NAME)}
    with suppress(InputError):
        for file in folders.values():
            columns = Columns(Findings(path), parquet.column_kinds(file))
            # Bytes beside a column of text, and not named as an image, are a hash or the like.
            is_text = columns.found.stated.text or (
                columns.named("text") and not columns.named("image")
            )
            if columns.free("image") and not is_text:
                return True
    return False


def check(name: str, path: Path) -> Dataset:
    return check_shards(name, *_read(path))


def open_splits(dataset: Dataset) -> Mapping[Split, ImageSet]:
    return _read(dataset.location)[1]


def _read(path: Path) -> tuple[Findings, dict[Split, ImageSet], int]:
    found = parquet.find(path)
    columns = Columns(found, parquet.column_kinds(found.files["train"][0]))
    divider = columns.choose_split()
    image, label = columns.choose("image", columns.free("image")), columns.choose("label")
    columns.leave_out_others()
    rows = RowSplits(found, _values(found.files["train"], divider) if divider else ())
    files = dict(found.files)
    stored = {split: rows.select(split, _values(files[split], label)) for split in SPLITS}
    labels = number_labels(found, stored, parquet.declared_classes(found, label))
    splits: dict[Split, ImageSet] = {
        split: GroupedImages(
            list(_groups(files[split], image)), rows.spread(split, labels.of[split])
        )
        for split in SPLITS
    }
    return found, splits, labels.classes


def _values(files: list[Path], column: str) -> Iterator[object]:
    return (value for file in files for (value,) in parquet.rows(file, [column]))


def _groups(files: list[Path], column: str) -> Iterator[Group]:
    for file in files:
        with parquet.opened(file) as table:
            groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
        first_row = 0
        for number, group in enumerate(groups):
            read = partial(_images, file, column, number)
            yield Group(str(file), first_row, group.num_rows, group.total_byte_size, read)
            first_row += group.num_rows


def _images(file: Path, column: str, group: int) -> Iterator[bytes]:
    names = [column, f"{column}.bytes", f"{column}.path"]
    for plain, embedded, path in parquet.rows(file, names, group, ROWS_AT_ONCE):
        if embedded or not path:
            yield plain or embedded or b""
        else:
            # `to_parquet` stores only the names of images that are files.
            yield ImageFiles([(str(file.parent / path), 0)])[0].content
