"""Where a command's product goes: stdout or a file. Messages go to stderr."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from trainmark.api.files import write_file
from trainmark.schema.redaction import redact, redacted

# Of the printed documents, which only ever gain fields. Stored records have a version of their own.
_JSON_FORMAT = 1
_MOST_INDENTED = 100
_FORWARDING_SECONDS = 0.25


def json_text(**content: Any) -> str:
    # Indenting is ten times slower, and only helps where a person could read it all.
    indent = 2 if len(content.get("results", ())) <= _MOST_INDENTED else None
    return json.dumps(redacted({"format": _JSON_FORMAT, **content}), indent=indent, allow_nan=False)


def print_json(**content: Any) -> None:
    print(json_text(**content))


def tell(message: str) -> None:
    print(redact(message), file=sys.stderr)


@contextlib.contextmanager
def apart_from_stderr() -> Iterator[None]:
    """Open MPI 5 moves half a line of stdout to stderr, if it forwards both at the same moment."""
    pause = _FORWARDING_SECONDS if "OMPI_COMM_WORLD_RANK" in os.environ else 0
    time.sleep(pause)
    yield
    sys.stdout.flush()
    time.sleep(pause)


def write_text(text: str, file: str | None) -> None:
    if file is None or file == "-":
        sys.stdout.buffer.write(text.encode(errors="replace"))
    else:
        write_file(text, file)
