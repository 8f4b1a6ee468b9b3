"""A live worker group, driven by typed commands."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from trainmark.backends.catalog import default_variables
from trainmark.errors import CaseError
from trainmark.launch.group import WorkerGroup, WorkerSpec
from trainmark.launch.links import Link, LocalLink
from trainmark.launch.messages import Program
from trainmark.models.sending.parcel import Parcel
from trainmark.schema import wire
from trainmark.schema.record import Environment, Window
from trainmark.worker import protocol

R = TypeVar("R")

# How long a worker may be silent, unless --timeout says otherwise. Compiling takes minutes.
SETUP_PATIENCE = 600.0
WINDOW_PATIENCE = 120.0
_WINDOW_PATIENCE_FACTOR = 10
# Later on, rounding alone sends two runs apart.
_EARLY_STEPS = 4


class Session:
    def __init__(self, group: WorkerGroup, timeout: float | None) -> None:
        # Consecutive ranks that train on the same samples.
        self.tensor_parallel = 1
        self.group, self.timeout = group, timeout
        self._step_seconds: float | None = None
        self._begins_turn = self._has_asked = False
        self.phase = "start-up"
        # Called each second of waiting, but never during a warm-up or timed window.
        self.on_tick: Callable[[], None] = lambda: None
        self.on_trace_chunk: Callable[[int, protocol.TraceChunk], None] = lambda rank, chunk: None
        # One for each host, once the framework is loaded.
        self.environments: list[Environment] = []
        self.hosts = group.hosts
        self.identities: list[protocol.Identity] = []
        # Of a command's ranks, which need not lead their own.
        self.process_groups: tuple[int, ...] = ()
        self.warnings: list[str] = []
        # Of the very first steps, over all trainers.
        self.early_losses: list[float] = []
        # Each trainer's part of the latest window.
        self.parts: list[protocol.Trained] = []

    def ask(self, command: protocol.Command, kind: type[R]) -> R:
        """Rank 0's reply, once every trainer has given its own."""
        return self.ask_trainers(command, kind)[0]

    def ask_trainers(self, command: protocol.Command, kind: type[R]) -> list[R]:
        return self.ask_each([command] * self.group.trainers, kind)

    def ask_each(self, commands: Sequence[protocol.Command], kind: type[R]) -> list[R]:
        """One command for each of the first ranks."""
        if commands and isinstance(parcel := getattr(commands[0], "source", None), Parcel):
            self._deliver(parcel, len(commands))
        return self._exchange(commands, kind, SETUP_PATIENCE, self.on_tick)

    def ask_ahead(self, commands: Sequence[protocol.Command]) -> None:
        """Sends now what the next `ask_each` would, which then only waits for the replies."""
        self.tell(dict(enumerate(commands)))
        self._has_asked = True

    def tell(self, commands: Mapping[int, protocol.Command]) -> None:
        for rank, command in commands.items():
            self.group.send(rank, wire.pack(command))

    def train(self, steps: int, compiles: bool = False) -> Window:
        commands = [protocol.Train(steps, self._begins_turn)] * self.group.trainers
        self._begins_turn = False
        if self._step_seconds is None or compiles:
            self.parts = self.ask_each(commands, protocol.Trained)
        else:
            patience = max(WINDOW_PATIENCE, _WINDOW_PATIENCE_FACTOR * steps * self._step_seconds)
            self.parts = self._exchange(commands, protocol.Trained, round(patience), lambda: None)
        window = common_window([part.window for part in self.parts], self.tensor_parallel)
        # The first rank of a replica answers for its samples.
        self.parts = [
            replace(part, window=replace(part.window, samples=None))
            if rank % self.tensor_parallel
            else part
            for rank, part in enumerate(self.parts)
        ]
        self._step_seconds = window.step_seconds
        losses = zip(*(part.losses for part in self.parts), strict=True)
        wanted = _EARLY_STEPS - len(self.early_losses)
        self.early_losses += map(statistics.fmean, itertools.islice(losses, wanted))
        return window

    def suspend(self, suspended: bool) -> None:
        self.group.suspend(suspended)
        self._begins_turn = not suspended and len(self.group) == 1

    def _deliver(self, parcel: Parcel, ranks: int) -> None:
        """In pieces and to a file, so that it adds nothing to a worker's peak memory."""
        for chunk, is_last in parcel.chunks():
            orders = [protocol.Receive(parcel, chunk, is_last)] * ranks
            if all(reply.is_whole for reply in self.ask_each(orders, protocol.Received)):
                return

    def _exchange(
        self,
        commands: Sequence[protocol.Command],
        kind: type[R],
        patience: float,
        on_tick: Callable[[], None],
    ) -> list[R]:
        if not self._has_asked:
            self.tell(dict(enumerate(commands)))
        self._has_asked = False
        replies: dict[int, R] = {}
        awaited = set(range(len(commands)))
        heard = self.group.listen(self.phase, self.timeout or patience, awaited, on_tick)
        for rank, payload in heard:
            reply = wire.unpack(payload, protocol.Reply)
            if isinstance(reply, protocol.Failure):
                raise self.group.failure(rank, CaseError(reply.status, reply.reason), self.phase)
            if isinstance(reply, protocol.TraceChunk):
                self.on_trace_chunk(rank, reply)
            elif isinstance(reply, kind):
                replies[rank] = reply
                awaited.remove(rank)
        return [replies[rank] for rank in sorted(replies)]


def common_window(parts: Sequence[Window], tensor_parallel: int = 1) -> Window:
    """The first rank to leave the opening barrier has all the work within its time, on one clock.

    Nobody knows which rank that was, so the longest time stands.
    """

    def over_ranks(combine: Callable[[list[float]], float], *names: str) -> dict[str, Any]:
        present = [name for name in names if all(getattr(p, name) is not None for p in parts)]
        found = {name: combine([getattr(part, name) for part in parts]) for name in present}
        return dict.fromkeys(names) | found

    def over_replicas(values: list[float]) -> float:
        return sum(values[::tensor_parallel])

    # While one rank evaluates or saves, the others wait for it within their next step.
    aside = max(parts, key=lambda part: part.interlude_seconds)
    longest = max(part.seconds + part.interlude_seconds for part in parts)
    return replace(
        aside,
        seconds=longest - aside.interlude_seconds,
        **over_ranks(over_replicas, "samples", "tokens", "flops"),
        **over_ranks(sum, "cpu_seconds", "compilations"),
        **over_ranks(max, "input_wait_seconds", "skipped_updates"),
        **over_ranks(statistics.fmean, "first_loss", "mean_loss", "last_loss"),
    )


@contextlib.contextmanager
def open_session(
    program: Program, timeout: float | None, link: Link | None = None
) -> Iterator[Session]:
    """One worker without a log, on that host or this one."""
    link = link or LocalLink()
    folder = program.folder or str(Path.cwd())
    program = replace(program, python=link.interpreter(program.python), folder=folder)
    with link.open() as host, WorkerGroup([WorkerSpec(host, program)]) as group:
        yield Session(group, timeout)


def probe(
    framework: str, python: str, timeout: float | None, link: Link | None = None
) -> Environment:
    """What a framework says of itself in that interpreter. Raises `CaseError` if it cannot load."""
    program = Program(python, defaults=default_variables(framework))
    with open_session(program, timeout, link) as session:
        return session.ask(protocol.Load(framework, tuning=False), Environment)
