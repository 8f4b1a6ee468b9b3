"""A secret in a file that only its owner can read."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path


def read_or_make_token(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        # Linked once it is whole, so that processes which start together all read the same one.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
            print(secrets.token_hex(24), file=draft, flush=True)
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    if token := file.read_text().strip():
        return token
    raise ValueError(f"{file} is empty")
