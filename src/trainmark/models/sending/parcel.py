"""The file that carries a function: a line of JSON, tensors, and pickles. No record holds it."""

import base64
import hashlib
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from trainmark.schema import wire

# Small enough that a host's pings pass between two of them.
_CHUNK_BYTES = 2**19


@dataclass(frozen=True, kw_only=True)
class Header:
    """What a worker can read, whatever its version of Python."""

    python: str
    # Changes with the format of bytecode.
    magic: str
    fingerprint: str
    # The script that made the call, if a script did, and its folder or else the working folder.
    script: str | None
    folder: str
    # The entries of `sys.path` that come before the interpreter's own, and after them.
    path_before: tuple[str, ...]
    path_after: tuple[str, ...]
    # The text of each cell or script that the code is from, by the name in its tracebacks.
    sources: dict[str, str]
    # The source of the version that wrote the pickles, since a worker may have none.
    cloudpickle: str
    # Of the storages that lie between this and the pickles.
    storage_bytes: int


class Parcel(str):
    """As text, the name of its file on each host. That is all that a worker's command carries."""

    header: Header
    content: bytes

    @classmethod
    def of(cls, header: Header, *parts: Any) -> "Parcel":
        content = b"".join([wire.to_line(asdict(header)), *parts])
        parcel = cls(f"function-{hashlib.sha256(content).hexdigest()[:32]}")
        parcel.header, parcel.content = header, content
        return parcel

    def __deepcopy__(self, memo: object) -> "Parcel":
        return self

    def chunks(self) -> Iterator[tuple[str, bool]]:
        """Each with whether it is the last. The first is empty, since a host may have the file."""
        yield "", False
        for start in range(0, len(self.content), _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            yield base64.b64encode(self.content[start:end]).decode(), end >= len(self.content)


class SentFunction(str):
    """As text, the model's name. So it goes wherever a name goes, until a case is made."""

    parcel: Parcel
    fingerprint: str

    @classmethod
    def named(cls, name: str, parcel: Parcel, fingerprint: str) -> "SentFunction":
        sent = cls(name)
        sent.parcel, sent.fingerprint = parcel, fingerprint
        return sent


def receive(file: Path, chunk: str, is_last: bool) -> bool:
    """Whether the file is whole. The workers of a host may be writing it at the same time."""
    if not file.exists():
        part = file.with_suffix(f".{os.getpid()}")
        with part.open("ab" if chunk else "wb") as stream:
            stream.write(base64.b64decode(chunk))
        if is_last:
            part.replace(file)
    return file.exists()
