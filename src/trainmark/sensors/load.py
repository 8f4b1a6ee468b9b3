"""How busy the cores are, and how much of that is the workers' doing."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from trainmark.sensors.meter import SensorError

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Usage(NamedTuple):
    pids: frozenset[int]
    cpu_seconds: float
    resident_bytes: int


def busy_seconds(cores: Collection[int], root: Path = Path("/")) -> float:
    """Time stolen by other virtual machines counts; interrupts, mostly our own, do not."""
    ticks = 0
    for line in (root / "proc/stat").read_text().splitlines():
        name, *counts = line.split(maxsplit=9)
        if name.startswith("cpu") and name[3:] and int(name[3:]) in cores:
            user, nice, system, _idle, _disk, _hard, _soft, stolen = map(int, counts[:8])
            ticks += user + nice + system + stolen
    if not ticks:
        raise SensorError("the kernel does not count CPU time")
    return ticks * _TICK


def group_members(leaders: Collection[int], root: Path = Path("/")) -> frozenset[int]:
    """Each worker leads a process group, which holds its loaders too."""
    members = set()
    for name in filter(str.isdigit, os.listdir(root / "proc")):  # noqa: PTH208
        with contextlib.suppress(OSError):
            if os.getpgid(int(name)) in leaders:
                members.add(int(name))
    return frozenset(members)


def usage(pids: frozenset[int], root: Path = Path("/")) -> Usage:
    ticks = pages = 0
    for pid in pids:
        with contextlib.suppress(OSError):  # It has ended, and its parent has its time.
            fields = (root / f"proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15]))
            pages += int(fields[21])
    return Usage(pids, ticks * _TICK, pages * _PAGE)
