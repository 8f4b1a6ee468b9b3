"""A folder of immutable JSON files, one per finished repeat."""

import contextlib
import dataclasses
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pydantic

from trainmark.atomic import write_atomically
from trainmark.errors import InputError
from trainmark.schema.command import with_stand_ins
from trainmark.schema.record import FORMATS, Record

_RECORD = pydantic.TypeAdapter(Record)


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        # The files and folders that reading has skipped.
        self.unreadable: list[Path] = []

    def prepare(self) -> None:
        """Prove that results can be saved before any are measured."""
        try:
            for folder in (self.folder, self.folder / "logs"):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"\n")
        except OSError as error:
            cause = "it is a file" if self.folder.is_file() else error.strerror
            raise InputError(
                f"cannot write results to {self.folder}: {cause}. "
                "Name another folder with --results."
            ) from None

    def log_path(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def save(self, record: Record) -> None:
        self.add(record.id, json.dumps(as_document(record), indent=1, allow_nan=False))

    def add(self, record_id: str, text: str) -> bool:
        """False if a record of that id is here already. It then stays as it is."""
        final = self.path_of(record_id)
        if final.exists():
            return False
        try:
            write_atomically(final, f"{text}\n".encode(), publish=_link_or_rename)
        except FileExistsError:
            return False
        return True

    def path_of(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.json"

    def read(self, on_damage: Callable[[str], None]) -> list[Record]:
        return [record for record, _ in self.documents(on_damage)]

    def documents(self, on_damage: Callable[[str], None]) -> Iterator[tuple[Record, bytes]]:
        """Every record here and in subfolders, once each however often it was copied."""
        if not self.folder.is_dir():
            raise InputError(f"no results folder at {self.folder}. `trainmark run` makes one.")
        seen: set[str] = set()

        def skip(path: str, error: Exception) -> None:
            self.unreadable.append(Path(path))
            on_damage(f"skipped {path}: {error}")

        for path in self._files(lambda error: skip(error.filename, error)):
            try:
                with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                    record = parse_record(content := file.read())
            except (OSError, ValueError) as error:
                skip(path, error)
                continue
            if record.id not in seen:
                seen.add(record.id)
                yield record, content

    def _files(self, on_error: Callable[[OSError], None]) -> Iterator[str]:
        for folder, subfolders, names in os.walk(self.folder, onerror=on_error):
            subfolders[:] = sorted(set(subfolders) - {"logs", "profiles", "packed"})
            records = (name for name in names if name.endswith(".json") and name[0] != ".")
            yield from (f"{folder}/{name}" for name in sorted(records))


def as_document(record: Record) -> dict[str, Any]:
    return dataclasses.asdict(record) | {"case": record.case.stated()}


def parse_record(content: bytes) -> Record:
    """Raises `ValueError`, saying what is wrong."""
    with contextlib.suppress(ValueError):
        record = _RECORD.validate_json(content)
        if record.format in FORMATS and b'"format"' in content:
            return record
    # The slow way, which also takes a BOM and the escapes of a file name that is not UTF-8.
    try:
        document = json.loads(content, parse_float=_finite, parse_constant=_finite)
        version = document.get("format") if isinstance(document, dict) else None
        if not isinstance(version, int) or "id" not in document:
            raise ValueError("it is not a trainmark record")
        if version not in FORMATS:
            known = " and ".join(map(str, FORMATS))
            raise ValueError(f"it has format {version}, and this trainmark reads formats {known}")
        if isinstance(case := document.get("case"), dict) and case.get("command"):
            document["case"] = with_stand_ins(case)
        return _RECORD.validate_python(document)
    except (ValueError, RecursionError, OverflowError) as error:
        raise ValueError(_damage(error)) from None


def _link_or_rename(draft: Path, final: Path) -> None:
    try:
        final.hardlink_to(draft)
    except FileExistsError:
        raise
    except OSError:  # Some shared file systems have no links.
        draft.replace(final)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text}")
    return number


def _damage(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"it is damaged at '{'.'.join(map(str, first['loc']))}' ({first['msg']})"
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError | RecursionError):
        return f"it is not valid JSON ({error})"
    return str(error)
