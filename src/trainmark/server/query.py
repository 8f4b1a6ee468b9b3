"""The filters and the page that an address asks for."""

import re
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from typing import get_args

from trainmark.backends.catalog import ALIASES
from trainmark.errors import InputError, Status, unknown_name
from trainmark.results.selection import Selection
from trainmark.results.summary import seconds_of

_ADDED = (
    "model",
    "framework",
    "host",
    "status",
    "run",
    "since",
    "until",
    "last",
    "limit",
    "offset",
)
_NAMES = ("label", *_ADDED)
_DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Query:
    # All of the address's, with its token if it has one.
    parameters: Sequence[tuple[str, str]]
    selection: Selection
    offset: int
    limit: int | None

    @property
    def is_plain(self) -> bool:
        """Whether the first release would have understood all of it."""
        return not any(name in _ADDED for name, _ in self.parameters)

    @property
    def part(self) -> slice:
        return slice(self.offset, self.limit and self.offset + self.limit)

    def at(self, offset: int) -> str:
        """The query of another page."""
        kept = [(name, value) for name, value in self.parameters if name != "offset"]
        return "?" + urllib.parse.urlencode([*kept, ("offset", offset)])

    def unfiltered(self) -> str:
        return "?" + urllib.parse.urlencode([p for p in self.parameters if p[0] not in _NAMES])


def parse_query(parameters: Sequence[tuple[str, str]]) -> Query:
    """Raises `InputError`."""
    given = dict(parameters)
    # Any other is ignored, as one that a proxy adds must be. A misspelt filter would choose too
    # much, so it is refused, except in an address that the first release answered in full.
    for name in given.keys() - _NAMES if given.keys() & _ADDED else ():
        if get_close_matches(name.lower(), _NAMES, cutoff=0.8):
            raise unknown_name("parameter", name, _NAMES)

    def items(name: str) -> frozenset[str]:
        texts = [value for each, value in parameters if each == name]
        if "" in texts:
            raise InputError(f"{name} needs a value. Leave it out to choose all.")
        return frozenset(item.strip() for text in texts for item in text.split(","))

    for status in items("status").difference(get_args(Status)):
        raise unknown_name("status", status, get_args(Status))
    frameworks = items("framework")
    selection = Selection(
        label=given.get("label"),
        frameworks=frameworks | {ALIASES.get(each.lower(), each.lower()) for each in frameworks},
        models=items("model"),
        hosts=items("host"),
        statuses=items("status"),
        runs=items("run"),
        since=_time(given, "since"),
        until=_time(given, "until"),
        last=_count(given, "last", 1),
    )
    if (
        selection.since is not None
        and selection.until is not None
        and selection.since > selection.until
    ):
        raise InputError(f"since ({given['since']}) is later than until ({given['until']}).")
    return Query(parameters, selection, _count(given, "offset", 0) or 0, _count(given, "limit", 1))


def _count(given: dict[str, str], name: str, least: int) -> int | None:
    if (text := given.get(name)) is None:
        return None
    if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {text!r}.")
    return int(text)


def _time(given: dict[str, str], name: str) -> float | None:
    if (text := given.get(name)) is None:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        pass
    else:
        return seconds_of(day.isoformat()) + (_DAY_SECONDS - 1e-6) * (name == "until")
    try:
        # The + of a time zone arrives as a space, unless the client escaped it.
        return seconds_of(re.sub(r"(?<=:\d\d)([.\d]*) (?=\d\d)", r"\1+", text))
    except (ValueError, OverflowError):
        raise InputError(
            f"{name} must be a date or a time, such as 2026-03-01 or 2026-03-01T12:00:00Z, "
            f"not {text!r}."
        ) from None
