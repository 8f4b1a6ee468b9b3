"""A folder of immutable JSON files, one per finished repeat."""

import dataclasses
import json
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import pydantic

from trainmark.errors import InputError
from trainmark.record import FORMAT, Record

DEFAULT_FOLDER = "trainmark-results"

_RECORD = pydantic.TypeAdapter(Record)


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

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
        final = self.folder / f"{record.id}.json"
        if final.exists():
            return
        text = json.dumps(dataclasses.asdict(record), indent=1, allow_nan=False)
        partial = self.folder / f".{record.id}.partial"
        try:
            with partial.open("w", encoding="utf-8") as file:
                file.write(text + "\n")
                file.flush()
                os.fsync(file.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, on_damage: Callable[[str], None]) -> list[Record]:
        """Every record here and in subfolders, once each however often it was copied."""
        if not self.folder.is_dir():
            raise InputError(f"no results folder at {self.folder}. `trainmark run` makes one.")
        records: dict[str, Record] = {}
        for path in sorted(self.folder.rglob("[!.]*.json")):
            try:
                record = _parse(path.read_bytes())
            except (OSError, ValueError, RecursionError) as error:
                on_damage(f"skipped {path}: {_damage(error)}")
            else:
                records[record.id] = record
        return list(records.values())


def _parse(content: bytes) -> Record:
    document = json.loads(content, parse_float=_finite, parse_constant=_finite)
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or "id" not in document:
        raise ValueError("it is not a trainmark record")
    if version != FORMAT:
        raise ValueError(f"it has format {version}, and this trainmark reads format {FORMAT}")
    return _RECORD.validate_python(document)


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
