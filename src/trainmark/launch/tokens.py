"""A secret in a file that only its owner can read."""

import contextlib
import os
import secrets
from pathlib import Path

from trainmark.atomic import write_atomically


def read_or_make_token(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        content = f"{secrets.token_hex(24)}\n".encode()
        # Linked and never renamed, so that processes which start together all read the same one.
        with contextlib.suppress(FileExistsError):
            write_atomically(file, content, publish=os.link, mode=0o600)
    if token := file.read_text().strip():
        return token
    raise ValueError(f"{file} is empty")
