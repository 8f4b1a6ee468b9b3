"""`--set NAME=VALUES`. Values stay text: only the user's function tells their types."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from trainmark.errors import InputError
from trainmark.options.values import one_word, without_arrays
from trainmark.schema.case import Assignments

_NAMED = re.compile(r"([^\W\d][\w-]*)\s*=(.*)", re.DOTALL)
# Quoted text, a bracket, a comma, or what lies between. A quote within a word is a letter.
_PIECE = re.compile(r"""(?<!\w)"[^"]*"|(?<!\w)'[^']*'|[^][(){},'"]+|.""", re.DOTALL)
_LONGEST = 100_000


@dataclass(frozen=True)
class ParameterLists:
    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __or__(self, stronger: "ParameterLists") -> "ParameterLists":
        return ParameterLists({**self.values, **stronger.values})

    def __contains__(self, chosen: Assignments | None) -> bool:
        return all((chosen or {}).get(name) in values for name, values in self.values.items())

    def count(self) -> int:
        return math.prod(map(len, self.values.values()))

    def refuse_lists(self, command: str) -> None:
        if self.count() > 1:
            raise InputError(f"{command} takes one value for each name in --set.")

    def combinations(self) -> Iterator[Assignments]:
        for chosen in itertools.product(*self.values.values()):
            yield dict(sorted(zip(self.values, chosen, strict=True)))


def parse_assignments(flag: str, value: Any) -> ParameterLists:
    """From a mapping, or from texts such as `width=64,128` and `width=64,depth=2`."""
    if isinstance(value, Mapping):
        value = [
            f"{name}={_as_list(_literal(f'{name} in {flag}', each))}"
            for name, each in value.items()
        ]
    found: dict[str, list[str]] = {}
    for entry in map(str, value if isinstance(value, list | tuple) else [value]):
        if len(entry) > _LONGEST:
            raise InputError(f"{flag} takes at most {_LONGEST:,} characters.")
        name = None
        for item in _items(entry):
            if named := _NAMED.fullmatch(item):
                name, item = named[1].replace("-", "_"), named[2].strip()
                if name in found:
                    raise InputError(f"{flag} names {name} twice. List its values: {name}=A,B.")
                found[name] = []
            elif name is None:
                raise InputError(f"{flag} takes NAME=VALUES, such as width=64,128, not {entry!r}.")
            found[name] += [item] if item else []
    for name in (name for name, values in found.items() if not values):
        raise InputError(f"{flag} gives {name} no value. Empty text is {name}=\"''\".")
    return ParameterLists({name: tuple(dict.fromkeys(each)) for name, each in found.items()})


def assignments_text(chosen: Assignments, separator: str = ",") -> str:
    return separator.join(f"{name}={value}" for name, value in chosen.items())


def _items(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    items, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _literal(called: str, value: Any) -> Any:
    """What text can stand for. The worker gets only the text."""
    value = without_arrays(value)
    if value is None or isinstance(value, bool | range):
        return value
    if isinstance(value, Mapping):
        return {_literal(called, key): _literal(called, each) for key, each in value.items()}
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            return kind(_literal(called, each) for each in value)
    try:
        one_word(called, value, "text, numbers, paths and lists of them")
    except InputError as error:
        raise InputError(
            f"{error} Give a name that your function looks up, or fix the value with "
            "functools.partial."
        ) from None
    if isinstance(value, Integral | float):  # NumPy's would print their types within a list.
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def _as_list(value: Any) -> str:
    if isinstance(value, str):
        return value
    return ",".join(map(_as_item, value if isinstance(value, list | tuple | range) else [value]))


def _as_item(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    stands_alone = text and _items(f"{text},") == [text, ""] and not _NAMED.fullmatch(text)
    return text if stands_alone else repr(text)
