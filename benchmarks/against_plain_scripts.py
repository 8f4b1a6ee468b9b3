"""trainmark's resnet20 against a plain script in each framework, in alternating turns."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from targets import judge

from trainmark.analysis.statistics import rate
from trainmark.record import Window
from trainmark.runner.options import parse_options
from trainmark.runner.plan import make_plan
from trainmark.runner.repeat import Repeat
from trainmark.runner.series import Series
from trainmark.runner.session import open_session, program_for
from trainmark.runner.turns import alternate

TARGETS = {"torch": 1.25, "tensorflow": 1.25, "jax": 1.0, "paddle": 1.0}
BATCH_SIZE, PAIRS, TURN_STEPS, WARMUP_STEPS = 64, 16, 2, 3
# Rounds of A B B A in each pair. The quicker or noisier the steps, the more.
ROUNDS = {"torch": 10, "tensorflow": 4, "jax": 4, "paddle": 3}


@dataclass
class PlainScript:
    process: subprocess.Popen[str]
    answers: IO[str]

    def train(self, steps: int) -> Window:
        print(steps, file=self.process.stdin, flush=True)
        seconds = float(self.answers.readline())
        return Window(steps=steps, samples=steps * BATCH_SIZE, seconds=seconds, cpu_seconds=0)

    def suspend(self, suspended: bool) -> None:
        self.process.send_signal(signal.SIGSTOP if suspended else signal.SIGCONT)


@contextmanager
def plain_script(framework: str) -> Iterator[PlainScript]:
    readable, writable = os.pipe()
    script = Path(__file__).parent / "plain" / f"resnet20_{framework}.py"
    on_cpu = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true"}
    process = subprocess.Popen(
        [sys.executable, script, str(writable)],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[writable],
        env={**os.environ, **on_cpu},
        text=True,
    )
    os.close(writable)
    with process, os.fdopen(readable) as answers:
        try:
            yield PlainScript(process, answers)
        finally:
            process.kill()


def race_one_pair(framework: str) -> tuple[float, float]:
    options = {"models": "resnet20", "framework": framework, "device": "cpu"}
    (planned,) = make_plan(
        parse_options({**options, "batch_size": BATCH_SIZE, "warmup": WARMUP_STEPS})
    )
    with (
        plain_script(framework) as plain,
        open_session(program_for(planned.case, planned.python), None, None) as session,
    ):
        Repeat(Series(planned=planned).blank_record(0), planned).prepare(session)
        plain.train(1 + WARMUP_STEPS)
        theirs, ours = alternate(plain, session, TURN_STEPS, ROUNDS[framework])
    return rate(theirs), rate(ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(TARGETS))
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    met = []
    for framework in arguments.frameworks:
        pairs = [race_one_pair(framework) for _ in range(arguments.pairs)]
        plain, tuned = map(statistics.median, zip(*pairs, strict=True))
        name = f"{framework} (medians: plain {plain:.0f}, trainmark {tuned:.0f} samples/s)"
        met.append(judge(name, [ours / theirs for theirs, ours in pairs], TARGETS[framework]))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
