"""A Unix socket's path has at most 107 bytes, and loaders make theirs in the temporary folder."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Leaves room for the scratch folder's name, and a socket of `multiprocessing` within it.
_LONGEST_BYTES = 56
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


@contextlib.contextmanager
def short_tmpdir() -> Iterator[dict[str, str]]:
    """Variables that name the same folder through a link, if its own path is too long."""
    link = _link_to(tempfile.gettempdir())
    try:
        yield {"TMPDIR": str(link)} if link else {}
    finally:
        if link:
            link.unlink(missing_ok=True)


def _link_to(folder: str) -> Path | None:
    for place in _SHORT_FOLDERS if len(os.fsencode(folder)) > _LONGEST_BYTES else ():
        with contextlib.suppress(OSError):
            link = Path(place, f"trainmark-{secrets.token_hex(8)}")
            link.symlink_to(folder)
            return link
    return None
