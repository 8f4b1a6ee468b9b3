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
from trainmark.models.own import is_own
from trainmark.sensors.machine import describe_environment
from trainmark.worker import protocol
from trainmark.worker.failures import as_failure
from trainmark.worker.job import Job
from trainmark.worker.native_job import NativeJob, describe
from trainmark.worker.protocol import Command, Reply
from trainmark.worker.tree_job import TreeJob
from trainmark.worker.verification import verify


class Server:
    def __init__(self, send: Callable[[Reply], None]) -> None:
        self._send = send
        self._runtime: Runtime | None = None
        self._runs_own_code = False
        self._job: Job

    def serve(self, command: Command) -> None:
        try:
            reply = self._execute(command)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            reply = as_failure(error, self._runtime, self._runs_own_code)
        self._send(reply)

    def _execute(self, command: Command) -> Reply:
        if isinstance(command, protocol.Load):
            self._runtime = load_runtime(command.framework, command.tuning)
            return describe_environment(self._runtime.versions(), self._runtime.gpus())
        if isinstance(command, protocol.Describe):
            self._runs_own_code = True
            return describe(command)
        assert self._runtime
        match command:
            case protocol.Build():
                self._runs_own_code = is_own(command.case.model)
                self._job = (TreeJob if command.dataset else NativeJob)(self._runtime, command)
                return self._job.built()
            case protocol.Train():
                return self._job.train(command.steps)
            case protocol.Inspect():
                return self._job.inspect()
            case protocol.Restart():
                assert isinstance(self._job, TreeJob)
                self._job.restart()
                return protocol.Done()
            case protocol.Finish():
                return self._job.finish()
            case protocol.Evaluate():
                assert isinstance(self._job, TreeJob)
                return self._job.evaluate(command.epoch, self._heartbeat)
            case protocol.Verify():
                return verify(self._runtime, command, self._heartbeat)
            case _:
                assert_never(command)

    def _heartbeat(self) -> None:
        self._send(protocol.Heartbeat())


def main(descriptor: int) -> None:
    faulthandler.enable()
    # A user's file may parse its arguments as it is imported.
    del sys.argv[1:]
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    server = Server(lambda reply: channel.sendall(wire.to_line(wire.pack(reply))))
    for line in channel.makefile("rb"):
        server.serve(wire.unpack(wire.from_line(line), Command))
    sys.stdout.flush()
    # A framework's own shutdown takes seconds and can hang, and nothing is left to save.
    os._exit(0)
