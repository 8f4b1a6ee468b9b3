"""Finding and opening a data set's files, with errors that name the file."""

import codecs
import gzip
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from trainmark.errors import InputError

# Deep enough for torchvision's `root/FashionMNIST/raw`.
_SEARCH_DEPTH = 2
_CP1252_FALLBACK = "trainmark-cp1252"
LONGEST_LINE = 2**20
LARGEST_SETTINGS = 2**22
_INVISIBLE = {0xA0: " ", 0x200B: None, 0xFEFF: None, 0x1A: None}
# What test data is called, in order of preference.
TEST_NAMES = ("val", "valid", "validation", "dev", "test")


def find_files(folder: Path, name: re.Pattern[str]) -> list[Path]:
    """Files with a matching name, from the shallowest level below `folder` that has any."""
    for depth in range(_SEARCH_DEPTH + 1):
        found = [
            path
            for path in folder.glob("/".join(["[!.]*"] * (depth + 1)))
            if name.fullmatch(path.name) and not path.is_dir()
        ]
        if found:
            return sorted(found)
    return []


@contextmanager
def naming_errors(name: str | Path) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InputError(f"{name} is truncated. Download it again.") from None
    except (gzip.BadGzipFile, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Download it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}.") from None


def open_decompressed(path: Path) -> IO[bytes]:
    """Goes by content, since browsers often unpack a `.gz` file and keep its name."""
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with naming_errors(folder), os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def child_named(folder: Path, *names: str) -> Path | None:
    """The first of these lower-case names that the folder has, in any letter case."""
    found = {entry.name.lower(): entry.path for entry in visible_entries(folder)}
    return next((Path(found[name]) for name in names if name in found), None)


def text_pieces(path: Path) -> Iterator[tuple[str, bool]]:
    """Lines, the long ones in pieces, each with whether it ends its line.

    Text is read as people save it: UTF-8, UTF-16 or Windows-1252, any line end, a BOM or none.
    """
    with naming_errors(path), open_decompressed(path) as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        file.seek(0)
        text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", _CP1252_FALLBACK)
        piece = text.readline(LONGEST_LINE)
        while piece:
            if "\0" in piece:
                raise InputError(f"{path} is not a text file.")
            following = text.readline(LONGEST_LINE)
            yield piece, piece.endswith("\n") or not following
            piece = following


def text_lines(path: Path) -> Iterator[str]:
    for piece, ends_line in text_pieces(path):
        if not ends_line:
            raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters.")
        yield piece.strip()


def settings_lines(path: Path) -> list[str]:
    """Of a file that a person has written, with odd spaces made plain and unseen marks removed."""
    lines, size = [], 0
    for line in text_lines(path):
        if (size := size + len(line) + 1) > LARGEST_SETTINGS:
            raise InputError(
                f"{path} has over {LARGEST_SETTINGS:,} characters, which is the limit."
            )
        lines.append(line.translate(_INVISIBLE).strip())
    return lines


def _decode_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_CP1252_FALLBACK, _decode_as_cp1252)


def is_archive(path: Path) -> bool:
    with naming_errors(path), open_decompressed(path) as file:
        head = file.read(tarfile.BLOCKSIZE)
    return head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar"


def archive_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The files of a tar or zip archive, read in place: nothing is extracted to disk."""
    with naming_errors(path), open_decompressed(path) as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            with zipfile.ZipFile(file) as zipped:
                for entry in zipped.infolist():
                    if not entry.is_dir():
                        with zipped.open(entry) as content:
                            yield entry.filename, content
            return
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                if member.isfile():
                    yield member.name, cast(IO[bytes], archive.extractfile(member))
        # gzip checks its checksum only at the very end.
        while file.read(1 << 20):
            pass
