"""How busy the cores are, and how much of that is the workers' doing."""

import contextlib
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from trainmark.sensors.meter import SensorError

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
# The kernel counts each core's time in ticks.
_NOISE_SECONDS = 5 * _TICK
# Of the cores that the workers may use, and at least this much of one core.
_SHARE, _FEWEST_CORES = 0.1, 0.3
# Of those cores, or else this much of one, where it keeps our threads waiting.
_RIVAL_SHARE, _RIVAL_CORES, _EXPLAINED = 0.15, 0.4, 4


class Usage(NamedTuple):
    pids: frozenset[int]
    cpu_seconds: float
    resident_bytes: int
    # By a signal, or a debugger.
    any_stopped: bool = False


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
    stopped = False
    for pid in pids:
        with contextlib.suppress(OSError):  # It has ended, and its parent has its time.
            fields = (root / f"proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15]))
            pages += int(fields[21])
            stopped |= fields[0] in (b"T", b"t")
    return Usage(pids, ticks * _TICK, pages * _PAGE, stopped)


def queue_seconds(pids: Collection[int], root: Path = Path("/")) -> dict[str, float]:
    """How long each of their threads has been ready to run, and waited for a core."""
    waits = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in (root / f"proc/{pid}/task").iterdir():
                with contextlib.suppress(OSError):
                    waits[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return waits


def is_crowded(others: float, queued: float, cores: int, seconds: float) -> bool:
    """Whether other work, of so many cores, lowers a rate. `queued` of our threads were waiting."""
    if others * seconds < _NOISE_SECONDS * math.sqrt(cores):
        return False
    if others > max(_FEWEST_CORES, _SHARE * cores):
        return True
    # Less is enough where it takes a worker's own core, since all the threads wait for that one.
    # Far more waiting than it explains is our own threads' doing.
    takes_ours = min(others, queued) > min(_RIVAL_CORES, _RIVAL_SHARE * cores)
    return takes_ours and (others > _RIVAL_SHARE * cores or queued < _EXPLAINED * others)
