"""A plain script and a trainmark case, alive together and ready to take turns."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from trainmark.record import Window
from trainmark.runner.options import parse_options
from trainmark.runner.plan import make_plan
from trainmark.runner.repeat import Repeat
from trainmark.runner.series import Series
from trainmark.runner.session import Session


@dataclass
class PlainScript:
    process: subprocess.Popen[str]
    answers: IO[str]
    batch_size: int

    def train(self, steps: int) -> Window:
        print(steps, file=self.process.stdin, flush=True)
        seconds = float(self.answers.readline())
        return Window(steps=steps, samples=steps * self.batch_size, seconds=seconds, cpu_seconds=0)

    def suspend(self, suspended: bool) -> None:
        os.killpg(self.process.pid, signal.SIGSTOP if suspended else signal.SIGCONT)


@contextmanager
def plain_script(name: str, batch_size: int, *arguments: object) -> Iterator[PlainScript]:
    readable, writable = os.pipe()
    script = Path(__file__).parent / "plain" / f"{name}.py"
    on_cpu = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true"}
    process = subprocess.Popen(
        [sys.executable, script, str(writable), *map(str, arguments)],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[writable],
        env={**os.environ, **on_cpu},
        text=True,
        start_new_session=True,
    )
    os.close(writable)
    with process, os.fdopen(readable) as answers:
        try:
            yield PlainScript(process, answers, batch_size)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def warm_case(model: str, **options: Any) -> Iterator[Session]:
    (planned,) = make_plan(parse_options({"models": model, "device": "cpu", **options}))
    with Repeat(Series(planned=planned).blank_record(0), planned).warmed_up(None, None) as session:
        yield session
