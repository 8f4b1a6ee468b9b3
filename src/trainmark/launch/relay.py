"""Stands in a worker's place for a user's command: runs it, and passes messages to its ranks."""

import contextlib
import functools
import os
import selectors
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from trainmark.errors import unhandled
from trainmark.launch import relay_messages as messages
from trainmark.launch.ancestors import read_proc
from trainmark.launch.hook_settings import HOOKS_VARIABLE, write_settings
from trainmark.launch.messages import SCRATCH_VARIABLE
from trainmark.launch.orphans import GRACE_SECONDS, Orphans
from trainmark.launch.python_path import hooked
from trainmark.launch.readers import LineReader
from trainmark.launch.tree import descendants, end_descendants
from trainmark.schema import wire

_CHECK_SECONDS = 0.25
# For a Python that runs without the hooks while none has them. It may only be preparing data.
_UNHOOKED_SECONDS = 20.0
_CANNOT_EXECUTE = 126


class Relay:
    def __init__(self, channel: socket.socket, folder: Path) -> None:
        self._channel, self._folder = channel, folder
        self._selector = selectors.DefaultSelector()
        self._server = socket.socket(socket.AF_UNIX)
        self._command: subprocess.Popen[bytes] | None = None
        self._ranks: list[socket.socket] = []
        # The process group of each rank that is alive.
        self._groups: dict[int, int] = {}
        self._unhooked_since: float | None = None
        self._orphans = Orphans()

    def serve(self) -> None:
        self._server.bind(str(self._folder / "socket"))
        self._server.listen(socket.SOMAXCONN)
        self._selector.register(self._server, selectors.EVENT_READ, self._accept)
        orders = LineReader(self._channel.fileno(), self._obey)
        self._selector.register(self._channel, selectors.EVENT_READ, orders.pump)
        try:
            while self._channel in self._selector.get_map():
                ready = self._selector.select(_CHECK_SECONDS)
                for key, _ in ready:
                    if not key.data():
                        self._selector.unregister(key.fileobj)
                if self._command and not ready:
                    self._orphans.reap({self._command.pid})
                    if self._command.poll() is not None or self._is_out_of_reach():
                        self._report_end(self._command.returncode)
                        return
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            end_descendants(os.getpid())
            self._orphans.end(grace=GRACE_SECONDS)

    def _obey(self, line: bytes) -> None:
        order: messages.RelayOrder = wire.unpack(wire.from_line(line), messages.RelayOrder)
        match order:
            case messages.Launch():
                self._launch(order)
            case messages.Forward():
                with contextlib.suppress(OSError):  # Its end is reported in a moment.
                    self._ranks[order.process].sendall(wire.to_line(order.payload))
            case messages.Freeze():
                assert self._command
                for group in {self._command.pid, *self._groups.values()}:
                    with contextlib.suppress(OSError):
                        os.killpg(group, signal.SIGSTOP if order.frozen else signal.SIGCONT)
            case _:
                raise unhandled(order)

    def _launch(self, order: messages.Launch) -> None:
        settings = replace(order.settings, socket=self._server.getsockname())
        write_settings(self._folder, settings)
        variables = os.environ | {HOOKS_VARIABLE: str(self._folder)}
        words, variables = hooked(order.words, variables, self._folder)
        try:
            self._command = subprocess.Popen(words, env=variables, start_new_session=True)
        except OSError as error:
            print(f"cannot run {words[0]}: {error.strerror}")
            self._report_end(_CANNOT_EXECUTE)
            sys.exit()

    def _accept(self) -> bool:
        connection, process = self._server.accept()[0], len(self._ranks)
        self._ranks.append(connection)
        pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        with contextlib.suppress(OSError):
            self._groups[process] = os.getpgid(pid[0])
        reader = LineReader(
            connection.fileno(),
            lambda line: self._tell(messages.Forward(process, wire.from_line(line))),
        )
        hear = functools.partial(self._hear, process, reader)
        self._selector.register(connection, selectors.EVENT_READ, hear)
        return True

    def _hear(self, process: int, reader: LineReader) -> bool:
        if reader.pump():
            return True
        self._groups.pop(process, None)
        self._tell(messages.Left(process))
        return False

    def _is_out_of_reach(self) -> bool:
        if self._ranks or (self._folder / "hooked").exists():
            return False
        names = (read_proc(pid, "comm") for pid in descendants(os.getpid()))
        if not any(name.startswith(("python", "pt_main", "torchrun")) for name in names):
            self._unhooked_since = None
            return False
        self._unhooked_since = self._unhooked_since or time.monotonic()
        return time.monotonic() - self._unhooked_since > _UNHOOKED_SECONDS

    def _report_end(self, code: int | None) -> None:
        marks = ((self._folder / name).exists() for name in ("hooked", "too-old"))
        self._tell(messages.Ended(code, *marks))

    def _tell(self, news: messages.RelayNews) -> None:
        self._channel.sendall(wire.to_line(wire.pack(news)))


def main(descriptor: int) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    scratch = Path(os.environ[SCRATCH_VARIABLE])
    scratch.mkdir(mode=0o700, exist_ok=True)
    # By way of TMPDIR, which the agent has made short enough for a socket.
    folder = Path(tempfile.mkdtemp(dir=Path(tempfile.gettempdir(), scratch.name)))
    try:
        with contextlib.suppress(ConnectionError):  # The agent is gone.
            Relay(channel, folder).serve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
