"""Descendants that have left their process group, as daemons do, and outlived their parents."""

import contextlib
import os
import signal
import time
from collections.abc import Collection
from pathlib import Path

from trainmark.boot import adopt_orphans
from trainmark.launch.ancestors import read_proc

# PyTorch's torch_shm_manager frees shared memory 2 s after its last client has gone, and ends.
GRACE_SECONDS = 2.5
# One that is stuck in the kernel, or now belongs to another user, cannot be waited for.
_DYING_SECONDS = 1.5
_CHECK_SECONDS = 0.01


class Orphans:
    """The kernel makes them children of this process, which must start nothing else unasked."""

    def __init__(self) -> None:
        # A login script's, where the shell has replaced itself with this process.
        self._inherited = _children()
        adopt_orphans()

    def reap(self, spared: Collection[int]) -> None:
        with contextlib.suppress(ChildProcessError):
            flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
            while (ended := os.waitid(os.P_ALL, 0, flags)) and ended.si_pid not in spared:
                os.waitpid(ended.si_pid, 0)
                self._inherited.discard(ended.si_pid)

    def end(self, spared: Collection[int] = (), grace: float = 0) -> None:
        """A generation at a time, since only an unreaped child's id is sure to be its own."""
        due = time.monotonic() + grace
        while left := _children() - self._inherited - set(spared):
            for pid in left:
                with contextlib.suppress(OSError):
                    if time.monotonic() >= due:
                        os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, os.WNOHANG)
            if time.monotonic() > due + _DYING_SECONDS:
                return
            time.sleep(_CHECK_SECONDS)


def _children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    own = [str(os.getpid())]
    return {pid for pid in pids if read_proc(pid, "stat").rpartition(")")[2].split()[1:2] == own}
