"""A live worker group, driven by typed commands."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from trainmark import wire
from trainmark.backends.catalog import default_variables, required_variables
from trainmark.case import Case
from trainmark.errors import CaseError
from trainmark.launch.group import Placement, WorkerGroup
from trainmark.launch.host import local_host
from trainmark.launch.messages import Program
from trainmark.record import Environment, Window
from trainmark.worker import protocol

R = TypeVar("R")

# How long a worker may be silent, unless --timeout says otherwise. Compiling takes minutes.
SETUP_PATIENCE = 600.0
WINDOW_PATIENCE = 120.0
_WINDOW_PATIENCE_FACTOR = 10


class Session:
    def __init__(self, group: WorkerGroup, timeout: float | None) -> None:
        self._group, self._timeout = group, timeout
        self._step_seconds: float | None = None
        self.phase = "start-up"
        # Called each second of waiting, but never during a warm-up or timed window.
        self.on_tick: Callable[[], None] = lambda: None

    def ask(self, command: protocol.Command, kind: type[R]) -> R:
        return self._exchange(command, kind, SETUP_PATIENCE, self.on_tick)

    def train(self, steps: int) -> Window:
        if self._step_seconds is None:
            window = self.ask(protocol.Train(steps), Window)
        else:
            patience = max(WINDOW_PATIENCE, _WINDOW_PATIENCE_FACTOR * steps * self._step_seconds)
            window = self._exchange(protocol.Train(steps), Window, round(patience), lambda: None)
        self._step_seconds = window.step_seconds
        return window

    def suspend(self, suspended: bool) -> None:
        self._group.suspend(suspended)

    def _exchange(
        self, command: protocol.Command, kind: type[R], patience: float, on_tick: Callable[[], None]
    ) -> R:
        """Rank 0's reply, once every rank has given its own."""
        self._group.send(wire.pack(command))
        replies: dict[int, R] = {}
        awaited = set(range(len(self._group)))
        heard = self._group.listen(self.phase, self._timeout or patience, awaited, on_tick)
        for rank, payload in heard:
            reply = wire.unpack(payload, protocol.Reply)
            if isinstance(reply, protocol.Failure):
                raise CaseError(reply.status, reply.reason)
            if isinstance(reply, kind):
                replies[rank] = reply
                awaited.remove(rank)
        return replies[0]


def program_for(case: Case, python: str) -> Program:
    return Program(python, required_variables(case), default_variables(case.framework, case.tuning))


@contextlib.contextmanager
def open_session(program: Program, log: Path | None, timeout: float | None) -> Iterator[Session]:
    with local_host() as host, WorkerGroup([Placement(host, program, log)]) as group:
        yield Session(group, timeout)


def probe(framework: str, python: str, timeout: float | None) -> Environment:
    """What a framework says of itself in that interpreter. Raises `CaseError` if it cannot load."""
    program = Program(python, defaults=default_variables(framework, tuning=False))
    with open_session(program, None, timeout) as session:
        return session.ask(protocol.Load(framework, tuning=False), Environment)
