"""Dataclasses as lines of JSON, using only the standard library, as workers and agents must."""

import dataclasses
import functools
import json
import types
import typing
from typing import Any

Payload = dict[str, Any]


def pack(message: Any) -> Payload:
    return {"type": type(message).__name__, "body": dataclasses.asdict(message)}


def unpack(payload: Payload, kinds: types.UnionType) -> Any:
    """Rebuild a packed message, which must be of one of the classes in `kinds`."""
    for kind in typing.get_args(kinds):
        if kind.__name__ == payload["type"]:
            return _build(kind, payload["body"])
    raise ValueError(f"unexpected message {payload['type']!r}")


def to_line(payload: Payload) -> bytes:
    # A user's model may give its sizes as NumPy's numbers.
    return json.dumps(payload, default=lambda scalar: scalar.item()).encode() + b"\n"


def from_line(line: bytes) -> Payload:
    payload: Payload = json.loads(line)
    return payload


_field_types = functools.cache(typing.get_type_hints)


def _build(annotation: Any, value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    if dataclasses.is_dataclass(annotation) and isinstance(value, dict):
        kind: Any = annotation
        hints = _field_types(kind)
        return kind(**{name: _build(hints[name], item) for name, item in value.items()})
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        (present,) = (argument for argument in arguments if argument is not types.NoneType)
        return _build(present, value)
    if origin is tuple:
        return tuple(_build(arguments[0], item) for item in value)
    return value
