"""The framework's own trace, sent back in pieces since the worker may be on another host."""

import base64
import gzip
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from trainmark.backends.base import Runtime
from trainmark.worker.network import scratch_folder
from trainmark.worker.protocol import TraceChunk

_PIECE_BYTES = 96 * 1024


def profile(runtime: Runtime, work: Callable[[], object]) -> Iterator[TraceChunk]:
    folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
    with runtime.profile(folder):
        work()
    # Trace viewers open these as they are, and the store does not take them for records.
    for file in list(folder.rglob("*.json")):
        with file.open("rb") as plain, gzip.open(f"{file}.gz", "wb") as packed:
            shutil.copyfileobj(plain, packed)
        file.unlink()
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as content:
            while chunk := content.read(_PIECE_BYTES):
                yield TraceChunk(str(file.relative_to(folder)), base64.b64encode(chunk).decode())
