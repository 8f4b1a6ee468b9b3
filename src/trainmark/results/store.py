"""A folder of immutable JSON files, one per finished repeat."""

import contextlib
import dataclasses
import json
import math
import operator
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pydantic

from trainmark.atomic import write_atomically
from trainmark.errors import InputError
from trainmark.schema.command import with_stand_ins
from trainmark.schema.record import FORMATS, Record

INDEX_FOLDER = ".trainmark-index"
# A file's path within the store, spelt so that places sort in the order of reading: a folder's
# own files, and then its subfolders.
Place = bytes
# In place of the stamp of a file that has to be read to be known. No hash is -1.
UNSETTLED = -1

_RECORD = pydantic.TypeAdapter(Record)
_NOT_OF_RECORDS = {b"logs", b"profiles", b"packed", INDEX_FOLDER.encode()}
_STAMPED = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_FINE_TICK_NS, _COARSE_TICK_NS = 30 * 10**6, 3 * 10**9


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        # The files and folders that the last reading skipped.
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
        seen: set[str] = set()
        self.unreadable = []
        for _, start, names in self._walk(lambda place, why: self.skip(place, why, on_damage)):
            for name in names:
                try:
                    record, content = self.open(start + name)
                except (OSError, ValueError) as error:
                    self.skip(start + name, error, on_damage)
                    continue
                if record.id not in seen:
                    seen.add(record.id)
                    yield record, content

    def open(self, place: Place) -> tuple[Record, bytes]:
        """Raises `OSError` or `ValueError`."""
        with open(self._path_at(place), "rb", buffering=0) as file:  # noqa: PTH123
            return parse_record(content := file.read()), content

    def skip(self, place: Place, error: Exception, on_damage: Callable[[str], None]) -> None:
        self.unreadable.append(Path(path := self._path_at(place)))
        on_damage(f"skipped {path}: {error}")

    def stamps(self, on_error: Callable[[Place, Exception], None]) -> dict[Place, int]:
        """For each file that may hold a record, a number that changes whenever the file does."""
        found, user, now = {}, os.geteuid(), time.time_ns()
        long_ago = now - _COARSE_TICK_NS
        for folder, start, names in self._walk(on_error):
            for name in names:
                try:
                    state = os.stat(folder + name)  # noqa: PTH116
                except OSError:
                    found[start + name] = UNSETTLED
                    continue
                is_usual = state.st_uid == user and state.st_ctime_ns < long_ago
                is_settled = is_usual or _is_settled(folder + name, state, now)
                found[start + name] = stamp_of(state) if is_settled else UNSETTLED
        return found

    def _walk(
        self, on_error: Callable[[Place, Exception], None]
    ) -> Iterator[tuple[bytes, Place, list[bytes]]]:
        """Each folder's path, the start of the places in it, and its files in order."""
        if not self.folder.is_dir():
            raise InputError(f"no results folder at {self.folder}. `trainmark run` makes one.")
        top = os.fsencode(self.folder)

        def start_of(folder: bytes) -> Place:
            return folder[len(top) :].lstrip(b"/").replace(b"/", b"\0/") + b"\0\0"

        def fail(error: OSError) -> None:
            named = OSError(error.errno, error.strerror, os.fsdecode(error.filename))
            on_error(start_of(error.filename), named)

        for folder, subfolders, names in os.walk(top, onerror=fail):
            subfolders[:] = sorted(set(subfolders) - _NOT_OF_RECORDS)
            records = [name for name in names if name.endswith(b".json") and name[:1] != b"."]
            yield folder + b"/", start_of(folder), sorted(records)

    def _path_at(self, place: Place) -> str:
        parts = os.fsdecode(place).replace("\0/", "\0").split("\0")
        return "/".join([str(self.folder), *filter(None, parts)])


def stamp_of(state: os.stat_result) -> int:
    """A copy can keep a file's size and its time of modification, but not the other two."""
    return hash(_STAMPED(state))


def _is_settled(path: bytes, state: os.stat_result, now: int) -> bool:
    # A second edit within one tick of the file system's clock would leave no trace.
    tick = _FINE_TICK_NS if state.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    # Another user's index may describe what this one has no right to read.
    may_read = state.st_mode & stat.S_IROTH or os.access(path, os.R_OK)
    return bool(may_read) and abs(now - state.st_ctime_ns) >= tick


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
