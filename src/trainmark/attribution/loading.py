"""The lines that a loader runs in other processes or threads, while the step waits for it."""

import contextlib
import os
import pickle
import select
import signal
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType

from trainmark.attribution.sampler import Sampler
from trainmark.attribution.stacks import Stack
from trainmark.backends.breakdown import Profiler

_SECONDS, _PATIENCE = 0.5, 10.0


class LoaderWatch:
    """Notices a loader whose work is done by other processes."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self.work: Callable[[], Iterator[object]] | None = None

    def look(self, frame: FrameType | None) -> None:
        while frame and not self.work:
            with contextlib.suppress(Exception):
                self.work = self._profiler.loading(frame)
            frame = frame.f_back


def sample_in_a_fork(work: Callable[[], Iterator[object]]) -> list[tuple[Stack, float]]:
    """A fork, so that the script's sampler and seeds stay as they are. Empty if the work fails."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(_sample(work), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            sent = pipe.read() if select.select([pipe], [], [], _PATIENCE)[0] else b""
    finally:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return list(pickle.loads(sent)) if sent else []


def _sample(work: Callable[[], Iterator[object]]) -> list[tuple[Stack, float]]:
    depth, frame = 0, sys._getframe().f_back
    while frame:
        depth, frame = depth + 1, frame.f_back
    batches, deadline = work(), time.perf_counter() + _SECONDS
    with Sampler() as sampler:
        for _ in batches:
            if time.perf_counter() > deadline:
                break
    seconds: dict[Stack, float] = defaultdict(float)
    for sample in sampler.samples():
        # Without the frames of the step at which it was forked.
        seconds[sample.stack[depth:]] += sample.end - sample.start
    return list(seconds.items())
