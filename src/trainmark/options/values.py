"""Parsers of single values, given as text or as Python's own."""

import functools
import math
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from numbers import Number
from typing import Any, TypeVar

from trainmark.errors import InputError, unknown_name
from trainmark.models.sending.parcel import SentFunction

T = TypeVar("T")
# From the option's flag, for messages, and the value given.
Parser = Callable[[str, Any], T]

_LARGEST_COUNT = 2**31 - 1
_LARGEST_FLOAT32 = 3.4e38
_PRICES = (1e-6, 1e6)
_SIZE_BITS = {"T": 40, "G": 30, "M": 20}
_SIZE = re.compile(r"([0-9]{1,7}(?:\.[0-9]{1,9})?) ?([MGT])i?B?", re.IGNORECASE | re.ASCII)


def choice(names: Iterable[str], aliases: Mapping[str, str] | None = None) -> Parser[str]:
    def parse(flag: str, value: Any) -> str:
        name = str(value).strip().lower()
        name = (aliases or {}).get(name, name)
        if name not in names:
            raise unknown_name(flag, value, names)
        return name

    return parse


def count(lowest: int, highest: int = _LARGEST_COUNT) -> Parser[int]:
    def parse(flag: str, value: Any) -> int:
        try:
            number = int(str(value))
        except ValueError:
            raise InputError(f"{flag} takes a whole number, not {value!r}.") from None
        if number < lowest:
            raise InputError(f"{flag} must be at least {lowest}, not {number}.")
        if number > highest:
            raise InputError(f"{flag} must be at most {highest}, not {number}.")
        return number

    return parse


def positive(flag: str, value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number <= _LARGEST_FLOAT32:
        raise InputError(
            f"{flag} takes a number above 0 and up to {_LARGEST_FLOAT32}, not {value!r}."
        )
    return number


def without_arrays(value: Any) -> Any:
    """An array or a tensor as Python's own lists and numbers."""
    if isinstance(value, Number | type):
        return value
    for method in ("tolist", "numpy"):
        if hasattr(value, method):
            return without_arrays(getattr(value, method)())
    return value


def list_items(value: Any) -> list[Any]:
    value = without_arrays(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [item for part in value for item in list_items(part)]
    if isinstance(value, SentFunction):
        return [value]
    return [item.strip() for item in str(value).split(",") if item.strip()]


def list_of(parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    def parse(flag: str, value: Any) -> tuple[T, ...]:
        items = list_items(value)
        if not items:
            raise InputError(f"{flag} is empty.")
        return tuple(dict.fromkeys(parse_item(flag, item) for item in items))

    return parse


def word_or(word: str, parse_other: Parser[T], meaning: Any) -> Parser[Any]:
    return lambda flag, value: (
        meaning if str(value).strip().lower() == word else parse_other(flag, value)
    )


def switch(flag: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{flag} takes True or False, not {value!r}.")
    return value


def some_text(flag: str, value: Any) -> str:
    text = any_text(flag, value)
    if not text.strip():
        raise InputError(f"{flag} is empty.")
    return text


def any_text(flag: str, value: Any) -> str:
    """Of anything that prints its value, unlike a class or an open file."""
    text = str(value)
    if not isinstance(value, str) and text.startswith("<"):
        raise InputError(f"{flag} takes text, not {kind_of(value)}.")
    return text


def one_word(flag: str, value: Any, takes: str = "text, numbers and paths") -> str:
    """Of text, a path, a number, or what has a text of its own, such as a date."""
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    kind: Any = type(value)
    has_text = kind.__str__ is not object.__str__ and not isinstance(value, Iterable)
    if not (isinstance(value, str | Number) or has_text):
        raise InputError(f"{flag} takes {takes}, not {kind_of(value)}.")
    return str(value)


def kind_of(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return "None" if value is None else f"this {type(value).__name__}"


def any_path(flag: str, value: Any) -> str:
    return one_word(flag, value, "a path")


def results_path(flag: str, value: Any) -> str:
    try:
        return one_word(flag, value, "the path of a results folder")
    except InputError as error:
        raise InputError(
            f"{error} Give the folder that the runs are stored in, such as 'trainmark-results'. "
            "Labels choose among its runs: run(..., label='old'), and then "
            "report(folder, label='old') or compare(folder, folder, base_label='old', "
            "new_label='new')."
        ) from None


def each_text(flag: str, values: Iterable[Any]) -> tuple[str, ...]:
    return tuple(map(str, values))


def absolute_path(flag: str, value: Any) -> str:
    path = some_text(flag, any_path(flag, value))
    # Links are kept: following a virtual environment's `python` would leave the environment.
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def some_folder(flag: str, value: Any) -> str:
    return some_text(flag, any_path(flag, value))


def check_url(flag: str, value: Any) -> str:
    try:
        parts = urllib.parse.urlsplit(url := str(value).strip())
        is_plain = url.isascii() and url.isprintable() and " " not in url and not parts.username
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url
    except ValueError:
        pass
    raise InputError(f"{flag} takes an address such as http://HOST:8765, without a login.")


def parse_percent(flag: str, value: Any) -> float:
    """As a fraction."""
    percent = positive(flag, str(value).strip().removesuffix("%"))
    if percent >= 100:
        raise InputError(f"{flag} is a percentage below 100, not {value!r}.")
    return percent / 100


def percent_text(fraction: float) -> str:
    return f"{100 * fraction:.12g}"


def parse_price(flag: str, value: Any) -> float:
    """In dollars, with or without their sign."""
    try:
        price = float(str(value).strip().removeprefix("$"))
    except ValueError:
        price = math.nan
    if not _PRICES[0] <= price <= _PRICES[1]:
        raise InputError(
            f"{flag} takes the dollars of an hour, such as 2.50, "
            f"from {_PRICES[0]:f} to {_PRICES[1]:,.0f}, not {value!r}."
        )
    return price


def parse_seconds(flag: str, value: Any) -> float:
    """Also as minutes or hours: 90, 90s, 10m, 2h."""
    text = str(value).strip().lower()
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    return positive(flag, text[:-1] if unit else text) * (unit or 1)


def parse_size(flag: str, value: Any) -> int:
    """In bytes, from such as 512M or 1.5GiB."""
    if not (size := _bytes(str(value).strip())):
        raise InputError(f"{flag} takes a size such as 512M or 8G, not {value!r}.")
    return size


def _bytes(text: str) -> int | None:
    match = _SIZE.fullmatch(text)
    return math.ceil(float(match[1]) * (1 << _SIZE_BITS[match[2].upper()])) if match else None


@functools.cache  # Every case of a plan asks for it.
def size_text(size: int) -> str:
    """The shortest text that `parse_size` reads as exactly so many bytes."""
    # It rounds up, so aim at the middle of the last byte, and at its end where floats are coarse.
    texts = [
        f"{aim / (1 << bits):.{decimals}f}{unit}"
        for decimals in range(10)
        for aim in (size - 0.5, size)
        for unit, bits in _SIZE_BITS.items()
    ]
    return min((text for text in texts if _bytes(text) == size), key=len)
