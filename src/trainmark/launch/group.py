"""The ranks of one job: all get each command, and one that dies or stalls ends the job."""

import collections
import contextlib
import queue
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trainmark.errors import CaseError
from trainmark.launch import messages
from trainmark.launch.host import AGENT_LOST, Host
from trainmark.launch.messages import Event, Program
from trainmark.wire import Payload

_TICK_SECONDS = 1.0
_EXIT_SECONDS = 5.0
_OUT_OF_MEMORY = re.compile(r"bad_alloc|out of memory|cannot allocate memory", re.IGNORECASE)


@dataclass(frozen=True)
class Placement:
    host: Host
    program: Program
    log: Path | None = None


class _Rank:
    def __init__(
        self, number: int, placement: Placement, inbox: "queue.SimpleQueue[tuple[_Rank, Event]]"
    ) -> None:
        self.number, self.host, self._log = number, placement.host, placement.log
        self.last_lines: collections.deque[str] = collections.deque(maxlen=40)
        self.exit: messages.Exited | None = None
        self._inbox = inbox
        self._write_log(f"rank {number} on {self.host.name}, in {placement.program.python}")
        self.worker = self.host.start(placement.program, self._hear)

    def _hear(self, event: Event) -> None:
        if not isinstance(event, messages.Printed):
            self._inbox.put((self, event))
            return
        if event.text.strip():
            self.last_lines.append(event.text.strip())
        self._write_log(event.text)

    def _write_log(self, line: str) -> None:
        if self._log:
            # A full disk must not cost the measurement.
            with (
                contextlib.suppress(OSError),
                self._log.open("a", encoding="utf-8", errors="replace") as log,
            ):
                log.write(line + "\n")


class WorkerGroup:
    def __init__(self, placements: Sequence[Placement]) -> None:
        self._inbox: queue.SimpleQueue[tuple[_Rank, Event]] = queue.SimpleQueue()
        self._ranks = [_Rank(n, placement, self._inbox) for n, placement in enumerate(placements)]

    def __len__(self) -> int:
        return len(self._ranks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_details: object) -> None:
        if kind is None:
            self._stop(kill=False)
        self._stop(kill=True)

    def send(self, payload: Payload) -> None:
        for rank in self._ranks:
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
                    name = self._name(self._ranks[min(awaited)])
                    raise CaseError(
                        "timeout",
                        f"{name} made no progress for {patience:g} s during {phase}. "
                        "If it is only slow, raise --timeout",
                    ) from None
                on_tick()
                continue
            if isinstance(event, messages.Exited):
                rank.exit = event
                raise self._death(rank, event, phase)
            assert isinstance(event, messages.Said)
            silence = 0.0
            yield rank.number, event.payload

    def _stop(self, kill: bool) -> None:
        for rank in self._ranks:
            if not rank.exit:
                rank.host.send(messages.Stop(rank.worker, kill))
        deadline = time.monotonic() + _EXIT_SECONDS
        with contextlib.suppress(queue.Empty):
            while not all(rank.exit for rank in self._ranks):
                rank, event = self._inbox.get(timeout=max(0.0, deadline - time.monotonic()))
                if isinstance(event, messages.Exited):
                    rank.exit = event

    def _name(self, rank: _Rank) -> str:
        return f"rank {rank.number} on {rank.host.name}" if len(self) > 1 else "the worker"

    def _death(self, rank: _Rank, event: messages.Exited, phase: str) -> CaseError:
        name, lines = self._name(rank), list(rank.last_lines)
        aborted = event.code in (-signal.SIGABRT, -signal.SIGSEGV) or event.code > 0
        if event.killed_for_memory or (aborted and any(map(_OUT_OF_MEMORY.search, lines))):
            return CaseError(
                "oom", f"{name} ran out of memory during {phase}; try a smaller --batch-size"
            )
        if event.code == AGENT_LOST:
            return CaseError("failed", f"lost the agent on {rank.host.name} during {phase}")
        if event.code < 0:
            return CaseError(
                "failed", f"{name} was killed by {_signal_name(-event.code)} during {phase}"
            )
        last_words = f": {lines[-1]}" if lines else ""
        return CaseError(
            "failed", f"{name} exited with status {event.code} during {phase}{last_words}"
        )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
