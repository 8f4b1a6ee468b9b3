"""Parsers that need a catalog or the launcher. They import those late, for the help's sake."""

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainmark.errors import InputError
from trainmark.models.sending.parcel import SentFunction
from trainmark.options.values import (
    absolute_path,
    any_path,
    choice,
    count,
    list_items,
    one_word,
    some_text,
)

if TYPE_CHECKING:
    from trainmark.launch.hostfile import HostEntry

LAST_PORT = 65_535


def model(flag: str, value: Any) -> str:
    from trainmark.models.catalog import MODELS
    from trainmark.models.own import is_own
    from trainmark.models.sending.names import is_sent

    name = str(value).strip()
    if is_sent(name):
        if isinstance(value, SentFunction):
            return value
        raise InputError(
            f"{name} was a function in a Python session, so its name cannot run it. "
            "Give trainmark.run the function itself, or put it in a file: FILE.py:FUNCTION."
        )
    if is_own(name):
        return name
    if name.endswith(".py"):
        raise InputError(
            f"name the function that makes the model: {name}:FUNCTION. "
            f"Or measure the script as it is: -- python {name}"
        )
    return choice(MODELS)(flag, name)


def framework(flag: str, value: Any) -> str:
    from trainmark.backends.catalog import ALIASES, FRAMEWORKS

    return choice(FRAMEWORKS, ALIASES)(flag, value)


def always_compiles(name: str) -> bool:
    from trainmark.backends.catalog import FRAMEWORKS

    return name in FRAMEWORKS and FRAMEWORKS[name].always_compiles


def optimizer(flag: str, value: Any) -> str:
    from trainmark.models.optimizers import OPTIMIZERS

    return choice(OPTIMIZERS)(flag, value)


def interpreters(flag: str, value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        value = [f"{name}={any_path(flag, path)}" for name, path in value.items()]
    found: dict[str, str] = {}
    for entry in value if isinstance(value, list | tuple) else [value]:
        typed, equals, path = str(entry).partition("=")
        if not equals:
            raise InputError(f"{flag} takes FRAMEWORK=PATH, such as torch={entry}.")
        name = framework(f"framework in {flag}", typed)
        if name in found:
            raise InputError(f"{flag} names {name} twice.")
        on_path = shutil.which(path) if "/" not in path else None
        location = Path(absolute_path(flag, on_path or path))
        found[name] = str(location / "bin/python" if location.is_dir() else location)
    return found


def slots(flag: str, value: Any) -> int:
    from trainmark.launch.hostfile import MOST_SLOTS

    return count(1, MOST_SLOTS)(flag, value)


def hosts(flag: str, value: Any) -> "tuple[HostEntry, ...]":
    """A name that is given twice counts as two hosts."""
    from trainmark.launch.hostfile import parse_host

    if not (items := list_items(value)):
        raise InputError(f"{flag} is empty.")
    return tuple(parse_host(item, flag) for item in items)


def host_names(entries: "tuple[HostEntry, ...]") -> str:
    return ",".join(entry.name for entry in entries)


def command(flag: str, value: Any) -> str:
    text = some_text(flag, one_word(flag, value, "a command as text"))
    try:
        shlex.split(text)
    except ValueError as error:
        raise InputError(f"{flag} cannot be read as a command: {error}.") from None
    return text


def words(flag: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{flag} takes a list of words, such as ['python', 'train.py'].")
    found = tuple(one_word(flag, word) for word in value)
    if not (found and found[0].strip()):
        raise InputError(f"the {flag} is empty.")
    if any("\0" in word for word in found):
        raise InputError(f"the {flag} holds a null character, which no program can be given.")
    return found


def port_range(flag: str, value: Any) -> tuple[int, ...]:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*[-:]\s*([0-9]{1,5})\s*", str(value))
    if not match or not 0 < int(match[1]) <= int(match[2]) <= LAST_PORT:
        raise InputError(f"{flag} takes FIRST-LAST, such as 29500-29600, not {value!r}.")
    return int(match[1]), int(match[2])
