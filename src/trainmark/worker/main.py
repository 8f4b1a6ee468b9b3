"""Serves commands on a socket of its own, since frameworks print to stdout."""

import contextlib
import faulthandler
import os
import secrets
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from trainmark.backends.base import Runtime
from trainmark.backends.catalog import keep_compiled_code, load_runtime
from trainmark.errors import unhandled
from trainmark.footprint.estimate import estimate
from trainmark.models.hf.names import is_hf, may_be_hf
from trainmark.models.own import is_file_model, located, module_of
from trainmark.models.sending import loading
from trainmark.models.sending.names import is_sent
from trainmark.models.sending.parcel import receive
from trainmark.revision_imports import in_revision
from trainmark.schema import wire
from trainmark.schema.rank_context import RankContext
from trainmark.schema.record import Environment
from trainmark.schema.subject import SubjectKind
from trainmark.sensors.cpus import move_to_first_core
from trainmark.sensors.driver import identify, memory_size
from trainmark.sensors.machine import describe_environment
from trainmark.sensors.resident import high_water_mark
from trainmark.worker import protocol
from trainmark.worker.card_rates import measure_card
from trainmark.worker.collectives import time_collective
from trainmark.worker.failures import as_failure
from trainmark.worker.hf_job import HfJob, describe_hf
from trainmark.worker.job import Job
from trainmark.worker.native_job import NativeJob, describe
from trainmark.worker.network import (
    bypass_proxies,
    check_still_free,
    release_port,
    reserve_port,
    scratch_folder,
)
from trainmark.worker.own_code import CodeWatch, SentCodeWatch, file_of
from trainmark.worker.peak import measure_peak
from trainmark.worker.profiling import explain, sending_trace
from trainmark.worker.protocol import Command, Reply
from trainmark.worker.setup import runnable_tree
from trainmark.worker.tree_job import TreeJob
from trainmark.worker.verification import verify

_Order = TypeVar("_Order", protocol.Build, protocol.Estimate, protocol.Verify)


class Worker:
    def __init__(self, send: Callable[[Reply], None]) -> None:
        self._send = send
        self._runtime: Runtime | None = None
        self._runs_own_code = False
        self._context: RankContext | None = None
        self._job: Job | None = None
        self._watch: CodeWatch | None = None
        self._holders: list[socket.socket] = []

    def obey(self, command: Command) -> None:
        try:
            reply = self._execute(command)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            reply = as_failure(error, self._runtime, self._runs_own_code)
        if reply:
            self._send(reply)

    def close(self) -> None:
        if self._job:
            self._job.close()

    def _execute(self, command: Command) -> Reply | None:
        match command:
            case protocol.Load():
                self._runtime = _load(command)
                return _environment(self._runtime)
            case protocol.Identify():
                gpus = filter(None, map(identify, command.device_ids))
                sizes = filter(None, map(memory_size, command.device_ids))
                return protocol.Identity(os.getpid(), tuple(gpus), min(sizes, default=None))
            case protocol.ReadMemory():
                return protocol.Resident(high_water_mark())
            case protocol.Reserve():
                return self._reserve(command)
            case protocol.Receive():
                file = scratch_folder() / command.parcel
                return protocol.Received(receive(file, command.chunk, command.is_last))
            case protocol.Describe():
                self._runs_own_code = True
                if is_hf(command.model):
                    return describe_hf(command)
                watch = _watch(model := _located(command.model, command.source))
                return replace(describe(command, model), code=watch.code())
            case protocol.Estimate():
                self._runs_own_code, order = True, self._at_hand(command)
                self._watch = self._watch or _watch(order.case.model)
                return estimate(runnable_tree(order.case, order.recipe, order.dataset), order.case)
        assert self._runtime
        match command:
            case protocol.Join():
                self._context = command.context
                for holder in self._holders:
                    check_still_free(holder)
                bypass_proxies(command.context)
                self._runtime.join(command.context, command.device, command.threads)
                return protocol.Done()
            case protocol.Leave():
                if self._context:
                    self._runtime.leave()
                for holder in self._holders:
                    release_port(holder)
                self._context, self._holders = None, []
                return protocol.Done()
            case protocol.TimeCollective():
                assert self._context
                return time_collective(self._runtime, self._context, command)
            case protocol.Serve():
                self._runtime.serve()
                return None
            case protocol.Build():
                return self._build(self._runtime, self._at_hand(command))
            case protocol.Verify():
                return verify(self._runtime, self._at_hand(command), self._context, self._heartbeat)
        assert self._job
        job = self._job
        match command:
            case protocol.Train():
                if command.on_first_core:
                    move_to_first_core()
                return job.train(command.steps)
            case protocol.Inspect():
                if self._watch:
                    self._watch.look()  # The first step may import more.
                inspected = job.inspect()
                return replace(inspected, warnings=(*inspected.warnings, *loading.warnings))
            case protocol.EndWarmup():
                job.end_warmup()
                return protocol.Done()
            case protocol.Restart():
                assert isinstance(job, TreeJob)
                job.restart()
                return protocol.Done()
            case protocol.Finish():
                finished, is_first = job.finish(), not (self._context and self._context.rank)
                return replace(finished, code=self._watch.code(is_first) if self._watch else None)
            case protocol.MeasurePeak():
                return measure_peak(self._runtime, job.setup)
            case protocol.MeasureCard():
                return measure_card(self._runtime, job.setup.device_id, command.dtype)
            case protocol.Profile():
                with (
                    sending_trace(scratch_folder(), self._send) as folder,
                    self._runtime.profile(folder),
                ):
                    job.train(command.steps)
                return protocol.Done()
            case protocol.Explain():
                return explain(job.framework, command.steps, job.train)
            case protocol.Evaluate():
                assert isinstance(job, TreeJob)
                return job.evaluate(command.epoch, self._heartbeat)
            case _:
                raise unhandled(command)

    def _build(self, runtime: Runtime, order: protocol.Build) -> protocol.Built:
        self._runs_own_code = order.recipe.kind in ("layers", "native")
        if self._runs_own_code:
            self._watch = self._watch or _watch(order.case.model)
        self._job = _job_class(order.recipe.kind)(runtime, order, self._context)
        built = self._job.built()
        if self._watch:
            self._watch.look()
        return built

    def _reserve(self, order: protocol.Reserve) -> protocol.Reserved:
        self._runtime = _load(order.load)
        self._holders = [
            reserve_port(order.address, order.allowed, order.wanted) for _ in range(order.ports)
        ]
        ports = tuple(holder.getsockname()[1] for holder in self._holders)
        meeting_file = scratch_folder() / f"meeting-{secrets.token_hex(4)}"
        return protocol.Reserved(self._runtime.versions(), ports, str(meeting_file))

    def _at_hand(self, order: _Order) -> _Order:
        model = _located(order.case.model, order.source)
        return replace(order, case=replace(order.case, model=model))

    def _heartbeat(self) -> None:
        self._send(protocol.Heartbeat())


def _located(model: str, source: str | None) -> str:
    if may_be_hf(model):
        return model
    if is_sent(model):
        assert source
        loading.expect(model, scratch_folder() / source)
        return model
    file, _, function = model.rpartition(":")
    if is_file_model(model):
        model = f"{in_revision(file)}:{function}"
    return located(model, source, scratch_folder)


def _watch(model: str) -> CodeWatch:
    if is_sent(model):
        header = loading.header_of(model)
        return SentCodeWatch(Path(header.folder, model), header.fingerprint, header.script)
    return CodeWatch(lambda: file_of(module_of(model)))


def _job_class(kind: SubjectKind) -> type[TreeJob | NativeJob]:
    match kind:
        case "built-in" | "layers":
            return TreeJob
        case "native":
            return NativeJob
        case "hf":
            return HfJob
        case "plugin" | "command":
            raise AssertionError(f"a {kind} runs by itself, and has no worker")
        case _:
            raise unhandled(kind)


def _load(order: protocol.Load) -> Runtime:
    if order.cache:
        keep_compiled_code(order.framework, scratch_folder() / f"compiled-{order.cache}")
    return load_runtime(order.framework, order.tuning)


def _environment(runtime: Runtime) -> Environment:
    versions = runtime.versions()
    # A description is not worth a case, and only a GPU build can raise here.
    with contextlib.suppress(Exception):
        versions |= {name: str(version) for name, version in runtime.toolkit().items() if version}
    return describe_environment(versions, runtime.gpus())


def main(descriptor: int) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    # A user's file may parse its arguments as it is imported.
    del sys.argv[1:]
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    worker = Worker(lambda reply: channel.sendall(wire.to_line(wire.pack(reply))))
    for line in channel.makefile("rb"):
        worker.obey(wire.unpack(wire.from_line(line), Command))
    worker.close()
    sys.stdout.flush()
    # A framework's own shutdown takes seconds and can hang, and nothing is left to save.
    os._exit(0)
