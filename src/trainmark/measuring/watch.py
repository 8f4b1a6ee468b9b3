"""Which of a repeat's windows the samplers watch, and what they saw in them."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

from trainmark.measuring.sampling import Sampling
from trainmark.schema.readings import HostReading
from trainmark.sensors.pauses import Pause


class WindowWatch:
    """Over an unbroken run of windows, or else over turns, with a rival's work on either side."""

    def __init__(
        self, sampling: Sampling, trainers: Collection[str], warn: Callable[[str], None]
    ) -> None:
        """`trainers` are the names of their hosts."""
        self._sampling, self._trainers, self._warn = sampling, trainers, warn
        self._watched: Literal["run", "turns"] | None = None
        self._windows = 0
        # By the window's index.
        self.pauses: dict[int, Pause] = {}

    def start_run(self) -> None:
        self.end_turns()
        self._watched = "run"
        self._sampling.begin()

    def end_run(self) -> tuple[HostReading, ...]:
        self._warn_of(readings := self._end())
        return readings

    @contextlib.contextmanager
    def window(self) -> Iterator[None]:
        """One outside a run is a turn."""
        if self._watched is None:
            self._watched = "turns"
            self._sampling.begin(with_gpus=False)
        elif self._watched == "turns":
            self._sampling.mark()
        yield
        self._windows += 1
        if self._watched == "turns":
            self._sampling.mark()

    def end_turns(self) -> None:
        """Only the disturbances are kept: turns are too short for a sensor of power."""
        if self._watched == "turns":
            self._warn_of([host for host in self._end() if host.host in self._trainers])

    def _end(self) -> tuple[HostReading, ...]:
        self._watched = None
        readings, pauses = self._sampling.readings(), self._sampling.pauses()
        self.pauses.update(enumerate(pauses, self._windows - len(pauses)))
        return readings

    def _warn_of(self, hosts: Sequence[HostReading]) -> None:
        for host in hosts:
            for warning in host.warnings:
                self._warn(f"on {host.host}, {warning}" if hosts[1:] else warning)
