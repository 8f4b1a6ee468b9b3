"""Writing the file that a user has named."""

import os
from pathlib import Path

from trainmark.atomic import write_atomically
from trainmark.errors import InputError


def write_file(text: str, file: str) -> None:
    """An older file stays whole until the new one is."""
    path, content = Path(file).expanduser(), text.encode(errors="replace")
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_bytes(content)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, publish=os.replace)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}.") from None
