"""What Parquet's images and text share: its files, its columns and Hugging Face's metadata."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainmark.data.files import naming_errors
from trainmark.data.formats.columns import Kind
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.split_files import files_below, find_shards
from trainmark.errors import InputError

NAME = re.compile(r".*\.(?:parquet|parq|pq)", re.IGNORECASE | re.DOTALL)
_BUFFER_BYTES = 2**20
_ROWS_AT_ONCE = 256


def find(path: Path) -> Findings:
    return find_shards(path, files_below(path, NAME))


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            "reading Parquet needs pyarrow. Install trainmark's 'parquet' extra, and pyarrow in "
            "any other environment that --python names."
        ) from None
    with naming_errors(path), path.open("rb") as file:
        if file.read(12) == b"version http":
            raise InputError(f"{path} is only a Git LFS pointer. Fetch it with 'git lfs pull'.")
    try:
        # Without a buffer, a column of a row group is read whole.
        with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as table:
            yield table
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Download it again.") from None


def rows(
    path: Path, names: Sequence[str], group: int | None = None, at_once: int = _ROWS_AT_ONCE
) -> Iterator[tuple[Any, ...]]:
    """Of one row group or of all. A column that the file lacks is null."""
    with opened(path) as table:
        present = [name for name in names if name in _leaves(table.schema_arrow)]
        for number in range(table.num_row_groups) if group is None else [group]:
            for batch in table.iter_batches(at_once, [number], present, use_threads=False):
                blank = [None] * batch.num_rows
                values = (_values(batch, name) if name in present else blank for name in names)
                yield from zip(*values, strict=True)


def column_kinds(path: Path) -> dict[str, Kind]:
    """An image is a column of bytes, or Hugging Face's struct of `bytes` and `path`."""
    with opened(path) as table:
        leaves = _leaves(table.schema_arrow)
    kinds = {name: _kind(leaf) for name, leaf in leaves.items()}
    features = _features(path)
    for name in [name.removesuffix(".bytes") for name in leaves if name.endswith(".bytes")]:
        del kinds[f"{name}.bytes"]
        kinds.pop(f"{name}.path", None)
        kinds[name] = "image"
    for name in kinds:
        declared = features.get(name, {}).get("_type")
        if declared == "ClassLabel":
            kinds[name] = "class"
        elif declared in ("Audio", "Video", "Pdf"):
            kinds[name] = "other"
    return kinds


def declared_classes(found: Findings, column: str) -> list[str]:
    """The names of a ClassLabel, which must mean the same in every file that has them."""
    names: list[str] = []
    for file in [*found.files["train"], *found.files["test"]]:
        own = [str(name) for name in _features(file).get(column, {}).get("names") or ()]
        if names and own != names[: len(own)]:
            raise InputError(
                f"{file} numbers its classes differently from {found.files['train'][0]}. "
                "Cast them to one ClassLabel, and write them again."
            )
        names = names or own
    return names


def _features(path: Path) -> dict[str, dict[str, Any]]:
    with opened(path) as table:
        stored = (table.schema_arrow.metadata or {}).get(b"huggingface", b"{}")
    features = (json.loads(stored).get("info") or {}).get("features") or {}
    return {name: each for name, each in features.items() if isinstance(each, dict)}


def _leaves(schema: Any) -> dict[str, Any]:
    return {leaf.name: leaf.type for field in schema for leaf in field.flatten()}


def _values(batch: Any, name: str) -> list[Any]:
    if name in batch.schema.names:
        return list(batch.column(name).to_pylist())
    outer, _, inner = name.partition(".")
    return list(batch.column(outer).field(inner).to_pylist())


def _kind(leaf: Any) -> Kind:
    from pyarrow import types

    name = str(leaf.value_type if types.is_dictionary(leaf) else leaf)
    patterns: dict[Kind, str] = {
        "image": r"(large_)?binary(_view)?",
        "text": r"(large_)?string(_view)?",
        "integer": r"u?int\d+|bool",
        "number": r"float|double",
    }
    return next((kind for kind in patterns if re.fullmatch(patterns[kind], name)), "other")
