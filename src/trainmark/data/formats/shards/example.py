"""The `tf.train.Example` protocol buffer, as far as bytes and integer features go."""

from collections.abc import Iterator, Mapping

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_BYTES_LIST, _INT64_LIST = 1, 3

Features = dict[str, bytes | int | None]


def encode(features: Mapping[str, bytes | int]) -> bytes:
    entries = []
    for name, value in features.items():
        if isinstance(value, bytes):
            feature = _sized(_BYTES_LIST, _sized(1, value))
        else:
            feature = _sized(_INT64_LIST, _sized(1, _varint(value % 2**64)))
        entries.append(_sized(1, _sized(1, name.encode()) + _sized(2, feature)))
    return _sized(1, b"".join(entries))


def decode(record: bytes | memoryview) -> Features:
    """Raises `ValueError` for anything that is not an Example.

    A feature is its first bytes, or its one integer. Floats and several integers are None.
    """
    features: Features = {}
    for _, table in _nested(memoryview(record)):
        for _, entry in _nested(table):
            parts = dict(_nested(entry))
            for kind, values in _nested(parts.get(2, entry[:0])):
                items = _fields(values)
                first = next((value for _, value in items), None)
                name = bytes(parts.get(1, b"")).decode()
                if kind == _BYTES_LIST and isinstance(first, memoryview):
                    features[name] = bytes(first)
                elif kind == _INT64_LIST and (isinstance(first, int) or first):
                    features[name] = None if next(items, None) else _only_integer(first)
                elif first is not None:
                    features[name] = None
    return features


def _only_integer(packed: memoryview | int) -> int | None:
    if isinstance(packed, int):
        number = packed
    else:
        number, end = _read_varint(packed, 0)
        if end < len(packed):
            return None
    return number - 2**64 if number >= 2**63 else number


def _nested(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    return ((number, value) for number, value in _fields(message) if not isinstance(value, int))


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview | int]]:
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        number, kind = divmod(tag, 8)
        if kind in (_VARINT, _SIZED):
            size, position = _read_varint(message, position)
        elif kind in (_FIXED_64, _FIXED_32):
            size = 8 if kind == _FIXED_64 else 4
        else:
            raise ValueError(f"wire type {kind}")
        if kind == _VARINT:
            yield number, size
            continue
        if position + size > len(message):
            raise ValueError("a field runs past the end")
        yield number, message[position : position + size]
        position += size


def _read_varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("an unfinished number")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _sized(number: int, content: bytes) -> bytes:
    return bytes([number * 8 + _SIZED]) + _varint(len(content)) + content
