"""The processes of one job: commands go out, and one that dies or stalls ends them all."""

import collections
import contextlib
import queue
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trainmark.errors import CaseError
from trainmark.launch import blame, messages
from trainmark.launch.host import Host
from trainmark.launch.messages import Event, Program
from trainmark.launch.output import KEPT
from trainmark.schema.redaction import HIDDEN, redact
from trainmark.schema.wire import Payload

_ALONE = "the worker"
_TICK_SECONDS = 1.0
_EXIT_SECONDS = 5.0
# The others fail soon after one does, and their news may come first.
_AFTERMATH_SECONDS = 1.0
# Of what a rank has printed, for the reason of its failure.
_LAST_LINES, _LONGEST_LINE = 200, 2000


@dataclass(frozen=True)
class WorkerSpec:
    host: Host
    program: Program
    log: Path | None = None
    # Set for a parameter server, which is never waited for.
    server: int | None = None
    # Hidden wherever it prints them.
    secrets: tuple[str, ...] = ()


class _Rank:
    def __init__(
        self, number: int, worker: WorkerSpec, inbox: "queue.SimpleQueue[tuple[_Rank, Event]]"
    ) -> None:
        self.number, self.host, self.log = number, worker.host, worker.log
        self.is_server = worker.server is not None
        role = f"server {worker.server} (rank {number})" if self.is_server else f"rank {number}"
        self.name = f"{role} on {self.host.name}"
        self.last_lines: collections.deque[str] = collections.deque(maxlen=_LAST_LINES)
        self.exit: messages.Exited | None = None
        self.frozen = False
        self._inbox, self._secrets = inbox, worker.secrets
        self._write_log(f"{self.name}, in {worker.program.python}")
        self.worker = self.host.start(worker.program, self._hear)

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def _hear(self, event: Event) -> None:
        if not isinstance(event, messages.Printed):
            self._inbox.put((self, event))
            return
        text = self.without_secrets(event.text)
        lines = filter(None, map(str.strip, text.split("\n")))
        self.last_lines.extend(line[-_LONGEST_LINE:] for line in lines)
        self._write_log(text)

    def _write_log(self, line: str) -> None:
        if self.log:
            # A full disk must not cost the measurement.
            with (
                contextlib.suppress(OSError),
                self.log.open("a", encoding="utf-8", errors="replace") as log,
            ):
                log.write(redact(line) + "\n")


class WorkerGroup:
    def __init__(self, workers: Sequence[WorkerSpec]) -> None:
        self._inbox: queue.SimpleQueue[tuple[_Rank, Event]] = queue.SimpleQueue()
        self._ranks = [_Rank(n, worker, self._inbox) for n, worker in enumerate(workers)]
        self.trainers = sum(not rank.is_server for rank in self._ranks)
        self.hosts = [worker.host for worker in workers]
        self._exited: list[_Rank] = []
        self.on_warning: Callable[[str], None] = lambda warning: None
        if len(workers) == 1:
            host = self._ranks[0].host.name
            self._ranks[0].name = _ALONE if host == "localhost" else f"{_ALONE} on {host}"

    def __len__(self) -> int:
        return len(self._ranks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_details: object) -> None:
        if kind is None:
            self._stop(self._ranks[: self.trainers], kill=False)
        self.kill()

    def kill(self) -> None:
        self._stop(self._ranks, kill=True)

    def has_said(self, words: re.Pattern[str], reason: str) -> bool:
        lines = [reason, *(line for rank in self._ranks for line in list(rank.last_lines))]
        return any(map(words.search, lines))

    def send(self, number: int, payload: Payload) -> None:
        rank = self._ranks[number]
        rank.host.send(messages.Deliver(rank.worker, payload))

    def suspend(self, suspended: bool) -> None:
        for rank in self._ranks:
            rank.host.send(messages.Suspend(rank.worker, suspended))

    def listen(
        self, phase: str, patience: float, awaited: set[int], on_tick: Callable[[], None]
    ) -> Iterator[tuple[int, Payload]]:
        """Messages by rank, until the caller has emptied `awaited`."""
        # Counted in ticks, so that time spent suspended by Ctrl-Z is not held against a worker.
        silence, tick = 0.0, min(_TICK_SECONDS, patience)
        while awaited:
            try:
                rank, event = self._inbox.get(timeout=tick)
            except queue.Empty:
                silence += tick
                if silence >= patience:
                    raise self._stall(awaited, patience, phase) from None
                on_tick()
                continue
            self._note(rank, event)
            if isinstance(event, messages.Exited):
                raise self._death(phase)
            if isinstance(event, messages.Replied):
                silence = 0.0
                yield rank.number, event.payload

    def failure(self, number: int, error: CaseError, phase: str) -> CaseError:
        """For an error that a rank has reported, which another's death may have caused."""
        rank = self._ranks[number]
        if len(self) > 1:
            self._hear_out(lambda: False, _AFTERMATH_SECONDS)
        if self._exited:
            return self._death(phase)
        # What is unsupported is so for every rank.
        named = rank.name != _ALONE and error.status != "unsupported"
        reason = f"{rank.name}, during {phase}: {error.reason}" if named else error.reason
        return CaseError(error.status, reason, rank.log)

    def _death(self, phase: str) -> CaseError:
        if len(self) > 1:
            self._hear_out(lambda: False, _AFTERMATH_SECONDS)
        return blame.for_death([self._state(rank) for rank in self._exited], phase)

    def _stall(self, awaited: set[int], patience: float, phase: str) -> CaseError:
        for rank in self._ranks:
            rank.last_lines.clear()
            rank.host.send(messages.DumpStacks(rank.worker))
        self._hear_out(lambda: False, _AFTERMATH_SECONDS)
        suspects = [rank for rank in self._ranks if rank.frozen]
        suspects = suspects or [self._ranks[number] for number in sorted(awaited)]
        return blame.for_stall([self._state(rank) for rank in suspects], patience, phase)

    def _state(self, rank: _Rank) -> blame.RankState:
        return blame.RankState(rank.name, rank.log, list(rank.last_lines), rank.exit)

    def _stop(self, ranks: Sequence[_Rank], kill: bool) -> None:
        for rank in ranks:
            if not rank.exit:
                rank.host.send(messages.Stop(rank.worker, kill))
        self._hear_out(lambda: all(rank.exit for rank in ranks), _EXIT_SECONDS)

    def _hear_out(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with contextlib.suppress(queue.Empty):
            while not is_done():
                self._note(*self._inbox.get(timeout=max(0.0, deadline - time.monotonic())))

    def _note(self, rank: _Rank, event: Event) -> None:
        if isinstance(event, messages.StacksDumped):
            rank.frozen = event.frozen
        elif isinstance(event, messages.OutputCapped):
            self.on_warning(
                f"{rank.name} printed so much that its log is capped, to {KEPT}. "
                "Printing in a step lowers the rate"
            )
        elif isinstance(event, messages.Exited):
            rank.exit = event
            self._exited.append(rank)
