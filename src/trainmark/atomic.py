"""Writing a file so that a reader finds all of it or none."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path


def write_atomically(
    path: Path, content: bytes, *, publish: Callable[[Path, Path], None], mode: int = 0o666
) -> None:
    """Writes a hidden draft beside `path`, and names it with `publish(draft, path)` once on disk.

    `os.replace` overwrites an older file. `os.link` leaves it, and raises `FileExistsError`.
    The draft has `mode`, less the umask, from its creation.
    """
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)
