"""The fingerprint of a path that only a native model knows how to read."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.fingerprint import fingerprint

_MOST_FILES = 2_000_000
# Code has a fingerprint of its own, and the rest is written by running it.
_NOT_DATA = (".py", ".pyc", ".lock", ".log", "__pycache__", "__MACOSX")


def fingerprint_path(path: Path, results: Path) -> str | None:
    """None where this host has nothing to read there."""
    try:
        if path.is_file():
            return fingerprint([path])
        files = list(itertools.islice(_files(path, results), _MOST_FILES))
        # Folders and names may be labels.
        names = (file[len(str(path)) :] for file in files)
        return fingerprint(files, names) if files else None
    except OSError:
        return None


def _files(root: Path, results: Path) -> Iterator[str]:
    pending, seen = [root], {results.expanduser().resolve()}
    while pending:
        if (folder := pending.pop()).resolve() in seen:
            continue
        seen.add(folder.resolve())
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name.endswith(_NOT_DATA):
                continue
            if entry.is_dir():
                pending.append(Path(entry))
            elif entry.is_file():
                yield entry.path
