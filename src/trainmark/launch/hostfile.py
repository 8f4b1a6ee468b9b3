"""Lists of hosts, from an option or a file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from trainmark.errors import InputError

# A leading dash would be an option to ssh.
_ENTRY = re.compile(
    r"(?P<name>(?:\w[\w.-]*@)?\w[\w.-]*)"
    r"(?:(?:\s*:\s*|\s+slots\s*=\s*)(?P<slots>\d{1,9}))?(?:\s+max[-_]slots\s*=\s*\d+)?",
    re.ASCII | re.IGNORECASE,
)
# Low enough to tell most ports from a number of devices.
MOST_SLOTS = 64


@dataclass(frozen=True)
class HostEntry:
    name: str
    # How many devices it may use, where that is stated.
    slots: int | None = None
    # For its first rank. Only the old tools' flags name one.
    port: int | None = None


def parse_host(text: str, where: str) -> HostEntry:
    match = _ENTRY.fullmatch(text)
    if not match:
        raise InputError(
            f"{where}: cannot read {text[:80]!r}. Write HOST, HOST:N or HOST slots=N, "
            "where N is its number of devices."
        )
    slots = None if match["slots"] is None else int(match["slots"])
    if slots is not None and not 1 <= slots <= MOST_SLOTS:
        raise InputError(
            f"{where}: the {slots} of {text!r} is a number of devices, from 1 to {MOST_SLOTS}. "
            "An SSH port goes in your ssh config, or in --ssh."
        )
    return HostEntry(match["name"], slots)


def parse_hostfile(lines: Iterable[str], name: str) -> tuple[HostEntry, ...]:
    """As in MPI, each further line for a host adds to its slots."""
    entries: dict[str, HostEntry] = {}
    for number, line in enumerate(lines, 1):
        if text := line.partition("#")[0].strip().rstrip(",;").strip():
            entry = parse_host(text, f"{name}, line {number}")
            if earlier := entries.get(entry.name.lower()):
                entry = HostEntry(earlier.name, (earlier.slots or 1) + (entry.slots or 1))
            entries[entry.name.lower()] = entry
    if not entries:
        raise InputError(f"{name} names no host.")
    return tuple(entries.values())
