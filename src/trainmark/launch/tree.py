"""All the descendants of a process that adopts its orphans, whatever sessions they have made."""

import contextlib
import os
import signal
from pathlib import Path

from trainmark.launch.ancestors import read_proc

# They free shared memory once the others have gone, and then end by themselves.
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")


def descendants(root: int) -> list[int]:
    """Parents first, and without those that have ended."""
    children: dict[int, list[int]] = {}
    for entry in Path("/proc").iterdir():
        status = entry.name.isdigit() and read_proc(int(entry.name), "stat").rpartition(")")[2]
        if status and status.split()[0] != "Z":
            children.setdefault(int(status.split()[1]), []).append(int(entry.name))
    found = list(children.get(root, ()))
    for pid in found:
        found += children.get(pid, ())
    return found


def end_descendants(root: int) -> None:
    """All are stopped first, so that none sees another die and runs its handlers or next line."""
    stopped: dict[int, None] = {}
    while new := [pid for pid in descendants(root) if pid not in stopped]:
        for pid in new:
            _send(pid, signal.SIGSTOP)
            stopped[pid] = None
    cleaners = [pid for pid in stopped if any(n in read_proc(pid, "cmdline") for n in _CLEANERS)]
    # Children first: a stopped group that loses its parent is sent SIGHUP and SIGCONT.
    for pid in reversed(stopped):
        _send(pid, signal.SIGCONT if pid in cleaners else signal.SIGKILL)


def _send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, number)
