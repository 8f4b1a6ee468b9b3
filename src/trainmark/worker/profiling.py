"""Profiled steps: their breakdown, or the framework's own trace, in pieces for another host."""

import base64
import contextlib
import gzip
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TypeVar

from trainmark.attribution.passes import Stretch, passes
from trainmark.schema.breakdown import Breakdown
from trainmark.worker.protocol import TraceChunk, Trained

_PIECE_BYTES = 96 * 1024
T = TypeVar("T")


def explaining(
    framework: str, steps: int, train: Callable[[int], Generator[T, None, Trained]]
) -> Generator[T, None, Breakdown]:
    """It yields whenever `train` does, which is how a script gets to make its steps."""
    with contextlib.closing(passes(framework, steps)) as plan:
        wanted = next(plan)
        while True:
            trained = yield from train(wanted)
            window, start, gaps = trained.window, trained.started, trained.interludes
            end = start + window.seconds + sum(last - first for first, last in gaps)
            try:
                wanted = plan.send(Stretch(window.steps, start, end, gaps))
            except StopIteration as finished:
                found: Breakdown = finished.value
                return found


def explain(framework: str, steps: int, train: Callable[[int], Trained]) -> Breakdown:
    def at_once(count: int) -> Generator[None, None, Trained]:
        yield from ()
        return train(count)

    try:
        next(explaining(framework, steps, at_once))
    except StopIteration as finished:
        found: Breakdown = finished.value
    return found


@contextlib.contextmanager
def sending_trace(parent: Path | None, send: Callable[[TraceChunk], None]) -> Iterator[Path]:
    """A folder whose files are sent at the end."""
    with tempfile.TemporaryDirectory(dir=parent) as name:
        yield (folder := Path(name))
        # Trace viewers open these as they are, and the store does not take them for records.
        for file in list(folder.rglob("*.json")):
            with file.open("rb") as plain, gzip.open(f"{file}.gz", "wb") as packed:
                shutil.copyfileobj(plain, packed)
            file.unlink()
        for file in filter(Path.is_file, folder.rglob("*")):
            with file.open("rb") as content:
                while chunk := content.read(_PIECE_BYTES):
                    send(
                        TraceChunk(str(file.relative_to(folder)), base64.b64encode(chunk).decode())
                    )
