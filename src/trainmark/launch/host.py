"""The controller's end of the stream to one host's agent."""

import contextlib
import itertools
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO

from trainmark.launch import messages
from trainmark.launch.host_info import HostInfo
from trainmark.launch.messages import BOOT_SCRIPT, LEASE_SECONDS, Answer, Event, Order, Program
from trainmark.schema import wire

# Stands in for an exit code when the agent is gone and cannot give one.
AGENT_LOST = 1000
AGENT_COMMAND = (sys.executable, "-I", "-S", str(BOOT_SCRIPT), "agent")

_AGENT_EXIT_SECONDS = 5
_DESCRIPTION_SECONDS = 60


class Host:
    """Needs only a pair of byte streams, so the transport makes no difference."""

    def __init__(self, name: str, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.name = name
        self.lost = threading.Event()
        self._outgoing = outgoing
        self._ids = itertools.count()
        self._listeners: dict[int, Callable[[Event], None]] = {}
        self._descriptions: queue.SimpleQueue[HostInfo | None] = queue.SimpleQueue()
        self._unanswered_pings = 0
        self._lock, self._sending = threading.Lock(), threading.Lock()
        threading.Thread(target=self._dispatch, args=(incoming,), daemon=True).start()

    def describe(self) -> HostInfo | None:
        """None if the agent does not answer."""
        self.send(messages.DescribeHost(resolve_name=True))
        with contextlib.suppress(queue.Empty):
            return self._descriptions.get(timeout=_DESCRIPTION_SECONDS)
        return None

    def keep_in_touch(self, hang_up: Callable[[], None]) -> None:
        """Ping from now on. When the agent falls silent, `hang_up` must end the incoming stream."""

        def ping() -> None:
            while not self.lost.wait(1):
                if self._unanswered_pings >= LEASE_SECONDS - 1:
                    hang_up()
                    return
                self._unanswered_pings += 1
                # A sender that holds the lock may be blocked by the very link that has died.
                if not self._sending.locked():
                    self.send(messages.Ping())

        self.send(messages.Ping())
        threading.Thread(target=ping, daemon=True).start()

    def start(self, program: Program, listener: Callable[[Event], None]) -> int:
        """The listener hears the new worker's events, on another thread."""
        worker = next(self._ids)
        with self._lock:
            if self.lost.is_set():
                listener(messages.Exited(worker, AGENT_LOST))
            else:
                self._listeners[worker] = listener
        self.send(messages.Start(worker, program))
        return worker

    def send(self, order: Order) -> None:
        # The reading side reports a lost agent.
        with self._sending, contextlib.suppress(OSError, ValueError):
            self._outgoing.write(wire.to_line(wire.pack(order)))
            self._outgoing.flush()

    def _dispatch(self, incoming: IO[bytes]) -> None:
        try:
            with incoming, contextlib.suppress(OSError, ValueError):
                for line in incoming:
                    self._unanswered_pings = 0
                    self._take(wire.unpack(wire.from_line(line), Answer))
        finally:
            with self._lock:
                self.lost.set()
                self._descriptions.put(None)
                for worker, listener in self._listeners.items():
                    listener(messages.Exited(worker, AGENT_LOST))

    def _take(self, answer: Answer) -> None:
        if isinstance(answer, HostInfo):
            self._descriptions.put(answer)
        elif not isinstance(answer, messages.Ping):
            self._listeners[answer.worker](answer)
            if isinstance(answer, messages.Exited):
                del self._listeners[answer.worker]


def end_transport(process: "subprocess.Popen[bytes]") -> None:
    """Its agent ends its workers when this end of the pipe closes."""
    assert process.stdin
    with contextlib.suppress(OSError):
        process.stdin.close()
    try:
        process.wait(_AGENT_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def local_host(name: str = "localhost") -> Iterator[Host]:
    # Ctrl-C misses its separate session.
    agent = subprocess.Popen(
        AGENT_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    assert agent.stdin and agent.stdout
    try:
        yield Host(name, agent.stdout, agent.stdin)
    finally:
        end_transport(agent)
