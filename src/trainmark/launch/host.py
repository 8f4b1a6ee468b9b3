"""The controller's end of the stream to one host's agent."""

import contextlib
import itertools
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO

from trainmark import wire
from trainmark.launch import messages
from trainmark.launch.messages import BOOT_SCRIPT, Event, Order, Program

# Stands in for an exit code when the agent is gone and cannot give one.
AGENT_LOST = 1000

_AGENT_EXIT_SECONDS = 10


class Host:
    """Needs only a pair of byte streams, so the transport makes no difference."""

    def __init__(self, name: str, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.name = name
        self._outgoing = outgoing
        self._ids = itertools.count()
        self._listeners: dict[int, Callable[[Event], None]] = {}
        self._lost = False
        self._lock = threading.Lock()
        threading.Thread(target=self._dispatch, args=(incoming,), daemon=True).start()

    def start(self, program: Program, listener: Callable[[Event], None]) -> int:
        """The listener hears the new worker's events, on another thread."""
        worker = next(self._ids)
        with self._lock:
            if self._lost:
                listener(messages.Exited(worker, AGENT_LOST))
            else:
                self._listeners[worker] = listener
        self.send(messages.Start(worker, program))
        return worker

    def send(self, order: Order) -> None:
        with contextlib.suppress(OSError):  # The reading side reports a lost agent.
            self._outgoing.write(wire.to_line(wire.pack(order)))
            self._outgoing.flush()

    def _dispatch(self, incoming: IO[bytes]) -> None:
        try:
            with incoming, contextlib.suppress(OSError, ValueError):
                for line in incoming:
                    event: Event = wire.unpack(wire.from_line(line), Event)
                    self._listeners[event.worker](event)
                    if isinstance(event, messages.Exited):
                        del self._listeners[event.worker]
        finally:
            with self._lock:
                self._lost = True
                for worker, listener in self._listeners.items():
                    listener(messages.Exited(worker, AGENT_LOST))


@contextlib.contextmanager
def local_host() -> Iterator[Host]:
    # Ctrl-C misses its separate session. It ends its workers when this end of the pipe closes.
    agent = subprocess.Popen(
        [sys.executable, "-I", "-S", str(BOOT_SCRIPT), "agent"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert agent.stdin and agent.stdout
    try:
        yield Host("localhost", agent.stdout, agent.stdin)
    finally:
        with contextlib.suppress(OSError):
            agent.stdin.close()
        try:
            agent.wait(_AGENT_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            agent.kill()
            agent.wait()
