"""Lists of hosts, from an option or a file."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from trainmark.errors import InputError

# A leading dash would be an option to ssh.
_NAME = re.compile(r"(?:\w[\w.-]*@)?\w[\w.-]*", re.ASCII)
# A line starts with names and Slurm's ranges, and then a count as MPICH, srun or Torque write it.
_LINE = re.compile(
    r"(?P<hosts>[\w.@,\[\]-]+)(?:(?::ppn=|[:*])(?P<slots>\d{1,9}))?(?P<rest>\s.*)?", re.ASCII
)
# Grid Engine's $PE_HOSTFILE goes on with a queue and a binding.
_GRID_ENGINE = re.compile(r"(\S+)\s+(\d{1,9})\s+\S+@\S+(?:\s+\S+)?")
# LSF's $LSB_MCPU_HOSTS.
_PAIRS = re.compile(r"\S+\s+\d{1,9}(?:\s+\S+\s+\d{1,9})*")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)
_COUNTS, _LIMITS = ("slots", "cpu", "count", "np"), ("max_slots", "max-slots")
# MPICH's, about its own connections and processes.
_UNUSED = ("ifhn", "binding")
_FORMS = "Write HOST, HOST:N or HOST slots=N, where N is its number of devices."
_PORT_ADVICE = "An SSH port goes in your ssh config, or in --ssh."
# Low enough to tell most ports from a number of devices.
MOST_SLOTS = 64
# A scheduler's file counts cores instead.
_MOST_CORES = 1024
_MOST_HOSTS = 10_000


@dataclass(frozen=True)
class HostEntry:
    name: str
    # How many devices it may use, where that is stated. Above `MOST_SLOTS`, they are cores.
    slots: int | None = None
    # For its first rank. Only the old tools' flags name one.
    port: int | None = None
    # The options on its line that trainmark has no use for.
    unused: tuple[str, ...] = field(default=(), compare=False)


class _LineError(Exception):
    pass


def parse_host(text: str, where: str) -> HostEntry:
    entry, *others = _parse_line(text, where, MOST_SLOTS)
    if others or entry.unused:
        raise InputError(f"{where}: {text[:80]!r} belongs in a --hostfile. {_FORMS}")
    return entry


def parse_hostfile(lines: Iterable[str], name: str) -> tuple[HostEntry, ...]:
    """As in MPI, each further line for a host adds to its slots."""
    entries: dict[str, HostEntry] = {}
    listed = 0
    for number, line in enumerate(lines, 1):
        if not (text := line.partition("#")[0].strip().strip(",;\"' \t")):
            continue
        for entry in _parse_line(text, f"{name}, line {number}", _MOST_CORES):
            if earlier := entries.get(entry.name.lower()):
                entry = replace(earlier, slots=(earlier.slots or 1) + (entry.slots or 1))
            entries[entry.name.lower()] = entry
            listed += 1
        if len(entries) > _MOST_HOSTS or listed > _MOST_HOSTS * MOST_SLOTS:
            raise InputError(f"{name}, line {number}: it names over {_MOST_HOSTS:,} hosts.")
    if not entries:
        raise InputError(f"{name} names no host.")
    return tuple(entries.values())


def _parse_line(text: str, where: str, most: int) -> list[HostEntry]:
    line = re.sub(r" ?([:=,]) ?", r"\1", " ".join(text.split()))
    if match := _GRID_ENGINE.fullmatch(line):
        line = f"{match[1]} {match[2]}"
    parts = [line]
    if _PAIRS.fullmatch(line):
        words = line.split()
        parts = [f"{host}:{count}" for host, count in zip(words[::2], words[1::2], strict=True)]
    try:
        return [entry for part in parts for entry in _entries(part, most)]
    except _LineError as error:
        raise InputError(f"{where}: cannot read {text[:80]!r}. {error}") from None


def _entries(line: str, most: int) -> list[HostEntry]:
    if not (match := _LINE.fullmatch(line)):
        raise _LineError(_FORMS)
    counts, user, unused = [match["slots"]] if match["slots"] else [], "", []
    for word in (match["rest"] or "").split():
        key, is_option, value = word.partition("=")
        if not (is_option and value):
            raise _LineError(_FORMS)
        if (key := key.lower()) in _COUNTS:
            counts.append(value)
        elif key == "user":
            user = f"{value}@"
        elif key in _UNUSED:
            unused.append(key)
        elif key not in _LIMITS:
            raise _LineError(f"{key}= is not known. {_PORT_ADVICE if key == 'port' else _FORMS}")
    names = [user + name for name in _expand(match["hosts"])]
    if counts[1:] or not all(map(_NAME.fullmatch, names)):
        raise _LineError(_FORMS)
    slots = _slots(counts[0], most) if counts else None
    return [HostEntry(name, slots, unused=tuple(unused)) for name in names]


def _slots(count: str, most: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", count) and 1 <= int(count) <= most):
        what = "devices" if most == MOST_SLOTS else "devices or cores"
        raise _LineError(
            f"Its {count[:20]} is a number of {what}, from 1 to {most}. {_PORT_ADVICE}"
        )
    return int(count)


def _expand(hosts: str) -> list[str]:
    """Slurm's list: node[01-03,07],big1."""
    names: list[str] = []
    items = re.findall(r"(?:\[[^\[\]]*\]|[^,])+", hosts)
    # A table's row, such as node1,4, is no list of hosts.
    if not items or any(map(str.isdigit, items[1:])):
        raise _LineError(_FORMS)
    for item in items:
        pieces = re.split(r"\[([^\[\]]*)\]", item)
        ranges = [list(map(_numbers, piece.split(","))) for piece in pieces[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in each) for each in ranges)
        if len(names) + count > _MOST_HOSTS:
            raise _LineError(f"It names over {_MOST_HOSTS:,} hosts.")
        choices = [[piece] for piece in pieces]
        choices[1::2] = [
            [f"{number:0{width}}" for numbers, width in each for number in numbers]
            for each in ranges
        ]
        names += map("".join, itertools.product(*choices))
    return names


def _numbers(text: str) -> tuple[range, int]:
    """With the width that they are padded to."""
    match = _RANGE.fullmatch(text)
    if not (match and (numbers := range(int(match[1]), int(match[2] or match[1]) + 1))):
        raise _LineError("A range is written as node[01-04,07], from low to high.")
    return numbers, len(match[1])
