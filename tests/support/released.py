"""What release 0.1.0 printed and accepted, and ways to see the same through the public surface.

The files in fixtures/released were captured from the release. Never make them anew from later
code: edit a value only to correct a result that was wrong.
"""

import contextlib
import gc
import io
import json
import math
import signal
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from trainmark.cli.app import main

_FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDS = {"single": _FIXTURES / "format-1"} | {
    kind: _FIXTURES / "format-1-kinds" / kind
    for kind in ("replicas", "servers", "own-models", "failures", "health", "ab")
}
# Their keys depend on the framework and the machine.
_OPEN_MAPS = {"settings", "versions", "variables", "missing"}


class Printed(NamedTuple):
    status: int
    stdout: str
    stderr: str


def released(name):
    return json.loads((_FIXTURES / "released" / f"{name}.json").read_text())


def invoke(*words):
    """Runs the command in this process. A word such as `{ab}` is that folder of records."""
    argv = ["trainmark", *(str(word).format_map(RECORDS) for word in words)]
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    status = 0
    try:
        with (
            mock.patch.object(sys, "argv", argv),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            main()
    except SystemExit as end:
        status = end.code or 0
    finally:
        gc.unfreeze()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Printed(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def printed_json(*words):
    printed = invoke(*words)
    assert printed.stdout, printed.stderr
    return json.loads(printed.stdout)


def field_paths(value, path=""):
    """Such as `results[].case.model`, for every field at any depth."""
    if isinstance(value, list):
        return {found for item in value for found in field_paths(item, f"{path}[]")}
    if not isinstance(value, dict) or path.rpartition(".")[2] in _OPEN_MAPS:
        return set()
    fields = {f"{path}.{name}".removeprefix("."): item for name, item in value.items()}
    return set(fields).union(*(field_paths(item, field) for field, item in fields.items()))


def lost_fields(output, document):
    """The fields of the release's `output`, a key of fields.json, that this document lacks.

    A null or an empty list lacks all that the release had inside it, so give a full document.
    """
    return sorted(set(released("fields")[output]) - field_paths(document))


def lost_values(expected, found, path=""):
    """Where `found`, of dictionaries or objects, is not `expected`. It may have more fields."""
    if isinstance(expected, dict) and found is not None:
        lost = []
        for name, item in expected.items():
            if name in found if isinstance(found, dict) else hasattr(found, name):
                held = found[name] if isinstance(found, dict) else getattr(found, name)
                lost += lost_values(item, held, f"{path}.{name}")
            else:
                lost.append(f"{path}.{name} is gone")
        return lost
    if isinstance(expected, list) and isinstance(found, list | tuple):
        if len(found) != len(expected):
            return [f"{path} has {len(found)} items, not {len(expected)}"]
        pairs = enumerate(zip(expected, found, strict=True))
        return [each for n, pair in pairs for each in lost_values(*pair, f"{path}[{n}]")]
    if isinstance(expected, float) and isinstance(found, float):
        is_same = math.isclose(found, expected, rel_tol=1e-9)
    else:
        is_same = found == expected and isinstance(found, bool) == isinstance(expected, bool)
    return [] if is_same else [f"{path} is {found!r}, not {expected!r}"]
