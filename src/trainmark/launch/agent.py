"""A host's agent: starts workers, relays their messages, and ends them when its stream closes."""

import contextlib
import os
import secrets
import selectors
import shutil
import signal
import socket
import sys
import tempfile
from functools import partial
from pathlib import Path

from trainmark.errors import unhandled
from trainmark.launch import messages
from trainmark.launch.host_info import describe_host
from trainmark.launch.messages import LEASE_SECONDS, Answer, Order
from trainmark.launch.orphans import GRACE_SECONDS, Orphans
from trainmark.launch.output import READ_BYTES
from trainmark.launch.process import WorkerProcess
from trainmark.launch.readers import LineReader, OutputReader, Reader
from trainmark.launch.short_tmpdir import short_tmpdir
from trainmark.schema import wire

_CANNOT_EXECUTE = 126
_CAP_CHECK_SECONDS = 0.05
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGALRM)


class Agent:
    def __init__(
        self, incoming: int, outgoing: int, console: int | None, tmpdir: dict[str, str]
    ) -> None:
        self._orders = LineReader(incoming, self._obey)
        self._outgoing, self._console, self._tmpdir = outgoing, console, tmpdir
        self._orphans = Orphans()
        self._scratch = Path(tempfile.gettempdir(), f"trainmark-{secrets.token_hex(8)}")
        self.dismissed = False
        self._selector = selectors.DefaultSelector()
        self._workers: dict[int, WorkerProcess] = {}
        self._readers: dict[int, tuple[LineReader, OutputReader]] = {}

    def serve(self) -> None:
        self._watch(self._orders)
        self._watch(_wake_on_child_exit())
        try:
            while self._orders.descriptor in self._selector.get_map() and not self.dismissed:
                capped = [process for process in self._workers.values() if process.memory_cap]
                for key, _ in self._selector.select(_CAP_CHECK_SECONDS if capped else None):
                    if not key.data.pump():
                        self._selector.unregister(key.fd)
                for process in capped:
                    process.enforce_cap()
                for worker in [w for w, process in self._workers.items() if process.has_exited()]:
                    self._report_exit(worker)
                self._orphans.reap(self._pids())
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
            for process in self._workers.values():
                process.signal(signal.SIGKILL)
            for process in self._workers.values():
                process.end()
            self._orphans.end()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _obey(self, line: bytes) -> None:
        order: Order = wire.unpack(wire.from_line(line), Order)
        match order:
            case messages.DescribeHost():
                self._tell(describe_host(order.resolve_name))
            case messages.Ping():
                signal.alarm(LEASE_SECONDS)
                self._tell(order)
            case messages.Dismiss():
                self.dismissed = True
            case messages.Show():
                if self._console is not None:
                    with contextlib.suppress(OSError):
                        _write_all(self._console, order.text.encode())
            case messages.Start():
                self._start(order)
            case _:
                if order.worker in self._workers:
                    self._handle(self._workers[order.worker], order)

    def _handle(
        self,
        process: WorkerProcess,
        order: messages.Deliver | messages.Suspend | messages.DumpStacks | messages.Stop,
    ) -> None:
        # A worker that has just died refuses; its exit is reported in a moment.
        with contextlib.suppress(OSError):
            match order:
                case messages.Deliver():
                    process.channel.sendall(wire.to_line(order.payload))
                case messages.Suspend():
                    process.signal(signal.SIGSTOP if order.suspended else signal.SIGCONT)
                case messages.DumpStacks():
                    self._readers[order.worker][1].flush(then_allow=READ_BYTES)
                    self._tell(messages.StacksDumped(order.worker, process.examine()))
                case messages.Stop():
                    process.signal(signal.SIGKILL if order.kill else signal.SIGCONT)
                    process.channel.shutdown(socket.SHUT_WR)
                case _:
                    raise unhandled(order)

    def _start(self, order: messages.Start) -> None:
        worker = order.worker
        try:
            process = self._workers[worker] = WorkerProcess(
                order.program, self._scratch, self._tmpdir
            )
        except OSError as error:
            self._tell(messages.Printed(worker, f"cannot run {order.program.python}: {error}"))
            self._tell(messages.Exited(worker, _CANNOT_EXECUTE))
            return
        self._readers[worker] = (
            LineReader(process.channel.fileno(), partial(self._relay_message, worker)),
            OutputReader(process.output.fileno(), worker, self._tell),
        )
        for reader in self._readers[worker]:
            self._watch(reader)

    def _report_exit(self, worker: int) -> None:
        process, (channel, output) = self._workers.pop(worker), self._readers.pop(worker)
        code = process.end()
        for_memory = process.was_killed_for_memory()
        for reader in (channel, output):
            if not (for_memory and reader is channel):
                reader.drain()
            with contextlib.suppress(KeyError):
                self._selector.unregister(reader.descriptor)
        output.flush()
        process.channel.close()
        process.output.close()
        # Nothing tells whose an orphan was, so all may stay while any worker does.
        if process.role != "sampler" and all(p.role == "sampler" for p in self._workers.values()):
            self._orphans.end(self._pids(), GRACE_SECONDS)
        self._tell(messages.Exited(worker, code, for_memory))

    def _pids(self) -> set[int]:
        return {process.pid for process in self._workers.values()}

    def _relay_message(self, worker: int, line: bytes) -> None:
        # No answer counts that took more memory than was allowed.
        if not (worker in self._workers and self._workers[worker].enforce_cap()):
            self._tell(messages.Replied(worker, wire.from_line(line)))

    def _tell(self, answer: Answer) -> None:
        _write_all(self._outgoing, wire.to_line(wire.pack(answer)))

    def _watch(self, reader: Reader) -> None:
        self._selector.register(reader.descriptor, selectors.EVENT_READ, reader)


def _write_all(descriptor: int, content: bytes) -> None:
    """Unbuffered: a buffer would be flushed at exit, and a dead link would block that."""
    unsent = memoryview(content)
    while unsent:
        unsent = unsent[os.write(descriptor, unsent) :]


def _wake_on_child_exit() -> LineReader:
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable)
    return LineReader(readable, lambda _: None)


def main(console: int | None = None) -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(1))
    with short_tmpdir() as tmpdir:
        agent = Agent(sys.stdin.fileno(), sys.stdout.fileno(), console, tmpdir)
        with contextlib.suppress(ConnectionError):  # The controller is gone.
            agent.serve()
    sys.exit(0 if agent.dismissed else 1)
