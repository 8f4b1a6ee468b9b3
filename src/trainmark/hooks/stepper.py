"""Makes a script's process answer as a worker does, from its first update on."""

import atexit
import contextlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trainmark.backends.hooks import Counted, Counter
from trainmark.errors import CaseError
from trainmark.hooks.interludes import seconds_of, within
from trainmark.launch.relay_messages import Arrived, Leaving
from trainmark.schema import wire
from trainmark.schema.record import Memory, Window
from trainmark.sensors.cpus import move_to_first_core
from trainmark.sensors.driver import identify
from trainmark.sensors.machine import (
    children_private_bytes,
    describe_environment,
    peak_resident_bytes,
)
from trainmark.worker import protocol
from trainmark.worker.window import Elapsed, OpenWindow

if TYPE_CHECKING:
    from trainmark.hooks.listener import ScriptListener

_DOUBTFUL_SHARE = 0.02


class Stepper:
    def __init__(self, listener: "ScriptListener", counter: Counter) -> None:
        self._listener, self._counter = listener, counter
        self._channel = socket.socket(socket.AF_UNIX)
        self._compilations = 0
        self._startup_bytes: int | None = None
        # Of the steps since warm-up.
        self._uncounted: str | None = None
        self._steps = self._samples = self._evaluations = 0
        self._seconds = self._seconds_in_doubt = self._seconds_evaluating = 0.0

    def obey(self) -> Iterator[int]:
        """Yields each time that the script is to make so many steps. It never ends."""
        try:
            self._channel.connect(self._listener.settings.socket)
            os.register_at_fork(after_in_child=self._after_fork)
            atexit.register(self._leave)
            yield from self._serve()
        except GeneratorExit:  # The interpreter is ending.
            raise
        except CaseError as error:
            self._give_up(protocol.Failure(error.status, error.reason))
        except Exception as error:
            traceback.print_exc()
            self._give_up(protocol.Failure("failed", f"between two steps: {error!r}"))
        # Nobody is measuring any more, and the script's own handlers must not run.
        os.kill(os.getpid(), signal.SIGKILL)

    def _serve(self) -> Iterator[int]:
        listener, counter = self._listener, self._counter
        seconds = listener.first_seconds
        self._training = training = counter.describe()
        first = self._trained(listener.steps, Elapsed(listener.began, seconds, seconds, 0.0))
        listener.code.look()
        self._send(
            Arrived(
                training=training,
                environment=describe_environment(training.versions, training.gpus),
                identity=protocol.Identity(
                    os.getpid(), tuple(filter(None, map(identify, training.device_ids)))
                ),
                group=os.getpgid(0),
                local_ranks=_number("LOCAL_WORLD_SIZE"),
                first=replace(first, window=replace(first.window, cpu_seconds=None)),
            )
        )
        for line in self._channel.makefile("rb"):
            reply = yield from self._execute(wire.unpack(wire.from_line(line), protocol.Command))
            self._send(reply)

    def _execute(self, command: protocol.Command) -> Generator[int, None, protocol.Reply]:
        match command:
            case protocol.Train():
                if command.on_first_core:
                    move_to_first_core()
                return (yield from self._train(command.steps))
            case protocol.Identify():
                return protocol.Identity(os.getpid(), ())
            case protocol.EndWarmup():
                self._startup_bytes = self._counter.peak_gpu_bytes()
                self._counter.reset_peak_gpu_bytes()
                self._uncounted, self._steps, self._samples, self._evaluations = None, 0, 0, 0
                self._seconds = self._seconds_in_doubt = self._seconds_evaluating = 0.0
                return protocol.Done()
            case protocol.Explain() | protocol.Profile():
                return (yield from self._profile(command))
            case protocol.Finish():
                return self._finish()
            case _:
                raise CaseError("failed", f"a command cannot answer {type(command).__name__}")

    def _profile(
        self, command: protocol.Explain | protocol.Profile
    ) -> Generator[int, None, protocol.Reply]:
        # Only a process that is profiled pays for these imports.
        from trainmark.attribution.passes import profiler_of
        from trainmark.worker.profiling import explaining, sending_trace

        framework = self._training.framework
        if isinstance(command, protocol.Explain):
            return (yield from explaining(framework, command.steps, self._train))
        with sending_trace(None, self._send) as folder, profiler_of(framework).saving(folder):
            yield from self._train(command.steps)
        return protocol.Done()

    def _train(self, steps: int) -> Generator[int, None, protocol.Trained]:
        before = self._listener.steps
        window = OpenWindow(self._listener.now, self._counter.wait)
        yield steps
        elapsed = window.close()
        return self._trained(self._listener.steps - before, elapsed)

    def _trained(self, steps: int, elapsed: Elapsed) -> protocol.Trained:
        counted = self._listener.guarded(self._counter.count) or Counted(samples=None)
        if self._listener.fault:
            counted = replace(counted, samples=None, tokens=None, reason=self._listener.fault)
        found = [*self._listener.take_interludes(), *counted.interludes]
        apart = within(found, elapsed.start, elapsed.start + elapsed.seconds)
        evaluation, checkpoint = seconds_of(apart, "evaluation"), seconds_of(apart, "checkpoint")
        seconds = max(elapsed.seconds - evaluation - checkpoint, 1e-6)
        window = Window(
            steps=steps,
            samples=self._samples_of(steps, counted),
            seconds=seconds,
            cpu_seconds=elapsed.cpu_seconds * seconds / elapsed.seconds,
            tokens=counted.tokens,
            input_wait_seconds=counted.input_wait_seconds,
            compilations=max(0, counted.compilations - self._compilations),
            evaluation_seconds=evaluation,
            checkpoint_seconds=checkpoint,
        )
        self._compilations = counted.compilations
        self._seconds += seconds
        self._seconds_in_doubt += counted.seconds_in_doubt
        self._seconds_evaluating += evaluation
        self._evaluations += min(steps, len(counted.interludes))
        spans = tuple((each.start, each.end) for each in apart)
        return protocol.Trained(window, seconds, elapsed.start, interludes=spans)

    def _samples_of(self, steps: int, counted: Counted) -> int | None:
        self._steps, self._samples = self._steps + steps, self._samples + (counted.samples or 0)
        if not counted.samples:
            self._uncounted = self._uncounted or counted.reason or "no batch was seen"
        if stated := self._listener.settings.samples_per_step:
            rank, ranks = self._training.rank, self._training.ranks
            return steps * ((stated + ranks - 1 - rank) // ranks) or None
        return counted.samples or None

    def _finish(self) -> protocol.Finished:
        on_gpu, device_bytes = bool(self._training.device_ids), self._counter.peak_gpu_bytes()
        reason = "the framework does not report it" if on_gpu else "the device is the CPU"
        memory = Memory(
            peak_resident_bytes=peak_resident_bytes() + children_private_bytes(),
            peak_device_bytes=device_bytes,
            device_reason=reason if device_bytes is None else None,
            startup_device_bytes=self._startup_bytes,
        )
        self._counter.check()
        return protocol.Finished(
            memory,
            settings=self._counter.describe().settings,
            warnings=(*self._count_warnings(), *self._evaluation_warnings()),
            code=self._listener.code.code(with_commit=not self._training.rank),
        )

    def _count_warnings(self) -> tuple[str, ...]:
        stated = self._listener.settings.samples_per_step
        if self._uncounted and not stated:
            return (
                f"the rate is in steps, since its samples cannot be counted: {self._uncounted}. "
                "--samples-per-step states them",
            )
        found = self._samples * self._training.ranks / max(1, self._steps)
        if stated and not self._uncounted and abs(found / stated - 1) > 0.01:
            return (f"--samples-per-step {stated} was used, but {found:.4g} were counted",)
        return ()

    def _evaluation_warnings(self) -> Iterator[str]:
        if self._seconds_in_doubt > _DOUBTFUL_SHARE * self._seconds:
            yield (
                f"passes without gradients took {self._seconds_in_doubt / self._seconds:.0%} of "
                "the time, and count as training. If they are evaluation, give them a loader"
            )
        is_usual = 2 * self._evaluations > self._steps
        if is_usual and self._seconds_evaluating > _DOUBTFUL_SHARE * self._seconds:
            yield (
                "most steps had passes that were taken for evaluation. If they are rollouts or "
                f"targets, the rate is {1 + self._seconds_evaluating / self._seconds:.2f}x too high"
            )

    def _send(self, message: Any) -> None:
        self._channel.sendall(wire.to_line(wire.pack(message)))

    def _give_up(self, failure: protocol.Failure) -> None:
        with contextlib.suppress(OSError):
            self._send(failure)
            while self._channel.recv(4096):
                pass

    def _leave(self) -> None:
        error = getattr(sys, "last_value", None)
        summary = error and f"{type(error).__name__}: {error}".splitlines()[0]
        with contextlib.suppress(OSError):
            self._send(Leaving(self._listener.steps, summary))

    def _after_fork(self) -> None:
        """Else a loader's process would keep the connection open after its rank had died."""
        with contextlib.suppress(OSError):
            os.close(self._channel.detach())


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None
