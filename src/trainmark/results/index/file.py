"""The index on disk. It is read and replaced whole, and worked on in memory.

So it needs no lock or journal, which a network file system may lack, and no writer can harm it.
"""

import contextlib
import os
import secrets
import shutil
import sqlite3
import time
import zlib
from pathlib import Path
from typing import BinaryIO

from trainmark.results.store import INDEX_FOLDER, stamp_of
from trainmark.version import VERSION

_NAME = "index.sqlite"
# The part of SQLite's header that it leaves to applications, as `user_version`.
_CHECKSUM = slice(60, 64)
_ABANDONED_SECONDS = 3600


def _code_checksum() -> int:
    """Of all that decides what is a summary, and what a secret."""
    package, found = Path(__file__).parents[2], zlib.crc32(VERSION.encode())
    for part in ("results/**/*.py", "schema/*.py"):
        for file in sorted(package.glob(part)):
            found = zlib.crc32(file.read_bytes(), found)
    return found


# Taken now, since a server may outlive an upgrade.
_CODE = _code_checksum()


def in_memory(source: sqlite3.Connection | None = None) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    for setting in ("temp_store = MEMORY", "trusted_schema = OFF", "secure_delete = ON"):
        database.execute(f"PRAGMA {setting}")
    if source:
        source.backup(database)
    return database


def load(folder: Path) -> sqlite3.Connection | None:
    """None unless the file is exactly as this code wrote it."""
    path = folder.absolute() / INDEX_FOLDER / _NAME
    with contextlib.suppress(OSError, sqlite3.Error):
        if not path.is_file():
            return None
        stamp = stamp_of(path.stat())
        with path.open("rb") as file:
            stated, found = _checksums(file)
        if stated == found:
            with contextlib.closing(_open(path, "immutable=1")) as stored:
                database = in_memory(stored)
            if stamp == stamp_of(path.stat()):
                return database
            database.close()
    return None


def save(folder: Path, database: sqlite3.Connection) -> None:
    """Where the folder is read-only or full, the next reader does the work again."""
    home = folder.absolute() / INDEX_FOLDER
    draft = home / f".{secrets.token_hex(8)}.partial"
    with contextlib.suppress(OSError, sqlite3.Error):
        _prepare(home)
        try:
            with contextlib.closing(_open(draft, "nolock=1")) as copy:
                # The checksum finds what a power cut leaves.
                copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                database.backup(copy)
            with draft.open("r+b") as file:
                _, found = _checksums(file)
                file.seek(_CHECKSUM.start)
                file.write(found)
            draft.replace(home / _NAME)
        finally:
            draft.unlink(missing_ok=True)


def _open(path: Path, how: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{how}", uri=True)


def _checksums(file: BinaryIO) -> tuple[bytes, bytes]:
    """The stated one, and the true one. SQLite itself would not notice a changed number."""
    header = file.read(_CHECKSUM.stop)
    found = zlib.crc32(header[: _CHECKSUM.start], _CODE)
    while block := file.read(2**20):
        found = zlib.crc32(block, found)
    return header[_CHECKSUM], found.to_bytes(4)


def _prepare(home: Path) -> None:
    # A copied folder may bring a link to anywhere.
    if home.is_symlink() or home.is_file():
        home.unlink()
    with contextlib.suppress(FileExistsError):
        home.mkdir()
        # Whoever may add records may then keep the index too.
        shutil.copymode(home.parent, home)
    if not os.path.lexists(ignored := home / ".gitignore") or not ignored.lstat().st_size:
        # Were the index committed with the records, reading them would make the tree dirty.
        ignored.write_text("*\n")
    if (home / _NAME).is_dir():
        shutil.rmtree(home / _NAME, ignore_errors=True)
    for draft in home.glob(".*.partial"):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
