"""Serves commands on a socket of its own, since frameworks print to stdout."""

import faulthandler
import os
import socket
import sys
import traceback
from collections.abc import Callable
from typing import assert_never

from trainmark import wire
from trainmark.backends.base import Runtime
from trainmark.backends.catalog import load_runtime
from trainmark.errors import CaseError, InputError
from trainmark.sensors.machine import describe_environment
from trainmark.worker import protocol
from trainmark.worker.job import Job
from trainmark.worker.protocol import Command, Failure, Reply
from trainmark.worker.verification import verify

_REASON_LENGTH = 300


class Server:
    def __init__(self, send: Callable[[Reply], None]) -> None:
        self._send = send
        self._runtime: Runtime | None = None
        self._job: Job

    def serve(self, command: Command) -> None:
        try:
            reply = self._execute(command)
        except Exception as error:
            traceback.print_exc()
            reply = self._failure(error)
        self._send(reply)

    def _execute(self, command: Command) -> Reply:
        if isinstance(command, protocol.Load):
            self._runtime = load_runtime(command.framework, command.tuning)
            return describe_environment(self._runtime.versions(), self._runtime.gpus())
        assert self._runtime
        match command:
            case protocol.Build():
                self._job = Job(self._runtime, command.case, command.dataset)
                return self._job.built
            case protocol.Train():
                return self._job.train(command.steps)
            case protocol.Inspect():
                return self._job.inspect()
            case protocol.Restart():
                self._job.restart()
                return protocol.Done()
            case protocol.Finish():
                return self._job.finish()
            case protocol.Evaluate():
                return self._job.evaluate(self._heartbeat)
            case protocol.Verify():
                return verify(self._runtime, command.case, command.dataset, self._heartbeat)
            case _:
                assert_never(command)

    def _heartbeat(self) -> None:
        self._send(protocol.Heartbeat())

    def _failure(self, error: Exception) -> Failure:
        if isinstance(error, CaseError):
            return Failure(error.status, error.reason)
        if isinstance(error, InputError):
            return Failure("failed", str(error))
        summary = f"{type(error).__name__}: {' '.join(str(error).split())}"
        if len(summary) > _REASON_LENGTH:
            # Frameworks put the cause at either end of a long message.
            summary = f"{summary[: _REASON_LENGTH // 2]} ... {summary[-_REASON_LENGTH // 2 :]}"
        if isinstance(error, MemoryError) or (
            self._runtime and self._runtime.is_out_of_memory(error)
        ):
            return Failure("oom", f"out of memory; try a smaller --batch-size ({summary})")
        return Failure("failed", summary)


def main(descriptor: int) -> None:
    faulthandler.enable()
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    server = Server(lambda reply: channel.sendall(wire.to_line(wire.pack(reply))))
    for line in channel.makefile("rb"):
        server.serve(wire.unpack(wire.from_line(line), Command))
    sys.stdout.flush()
    # A framework's own shutdown takes seconds and can hang, and nothing is left to save.
    os._exit(0)
