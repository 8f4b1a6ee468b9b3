"""An unchanged script: trainmark's rate against the script's own clock, and the hooks' cost."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from runner.rows import Form, Row
from targets import Figure, Target, arithmetic_mean, geometric_mean

import trainmark
from trainmark.backends.catalog import THREAD_VARIABLES
from trainmark.schema.record import Window

WITHIN_3_PERCENT, UNDER_1_PERCENT = Target(least=0.97, most=1.03), Target(most=1)
STEP_SECONDS = 0.01
EMPTY_WARMUP = 200
SCRIPTS = Path(__file__).with_name("scripts")
OFFLINE = {"HF_HUB_OFFLINE": "1", "NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1"}


class Script(NamedTuple):
    file: str
    flags: tuple[str, ...] = ()
    step_function: str | None = None
    samples_per_step: int | None = None
    # Enough near-empty steps to fill several windows, since the last window is left out.
    empty_steps: int = 3000

    def command(self, folder: str, *flags: str) -> list[str]:
        return [sys.executable, str(SCRIPTS / self.file), folder, *self.flags, *flags]


class Step(NamedTuple):
    """By the script's own log."""

    seconds: float
    samples: int
    cpu_seconds: float
    end: float


LIBRARIES = {
    "torch": Script("with_torch.py"),
    "trainer": Script("with_trainer.py"),
    "trainer-lora": Script("with_trainer.py", ("--lora",)),
    "lightning": Script("with_lightning.py"),
    "accelerate": Script("with_accelerate.py"),
    "keras": Script("with_keras.py"),
    "paddle": Script("with_paddle.py"),
    "jax": Script(
        "with_jax.py", step_function="train_step", samples_per_step=32, empty_steps=30_000
    ),
}


def rows(form: Form) -> list[Row]:
    processes, pairs = form.count(3, 6), form.count(4, 10)
    rates = [
        Row(
            f"script/{name}",
            f"{processes} processes",
            partial(against_its_clock, script, processes),
        )
        for name, script in LIBRARIES.items()
    ]
    costs = [
        Row(
            "script/hooks-cost" + ("" if name == "torch" else f"-{name}"),
            f"{pairs} pairs of a near-empty step in {name}, with hooks and without",
            partial(hooks_cost, LIBRARIES[name], pairs),
            in_form=form.long or name == "torch",
        )
        for name in ("torch", "keras", "paddle", "jax")
    ]
    return rates + costs


def against_its_clock(script: Script, processes: int) -> list[Figure]:
    ratios, milliseconds = [], []
    for _ in range(processes):
        timed = measured(script, warmup=10, steps=120)
        seconds = sum(window.seconds for window, _ in timed)
        reported = sum(window.samples for window, _ in timed) / seconds
        own = [step for _, steps in timed for step in steps]
        ratios.append(reported * sum(s.seconds for s in own) / sum(s.samples for s in own))
        milliseconds.append(1000 * seconds / len(own))
    return [
        geometric_mean("trainmark's rate over the script's own", "x", ratios, WITHIN_3_PERCENT),
        geometric_mean("a step", "ms", milliseconds),
    ]


def hooks_cost(script: Script, pairs: int) -> list[Figure]:
    """On a real step, the added time would be lost in the differences between processes."""
    shares = []
    for _ in range(pairs):
        with unhooked_twin(script) as folder:
            timed = measured(
                script, "--empty", warmup=EMPTY_WARMUP, steps=script.empty_steps, threads=1
            )
            hooked = [step for _, steps in timed for step in steps]
            plain = [s for s in read_log(folder).values() if hooked[0].end < s.end < hooked[-1].end]
        with_hooks, without = (statistics.fmean(s.cpu_seconds for s in x) for x in (hooked, plain))
        shares.append(100 * (with_hooks - without) / STEP_SECONDS)
    return [arithmetic_mean("added time, as a share of 10 ms", "%", shares, UNDER_1_PERCENT)]


def measured(
    script: Script, *flags: str, warmup: int, steps: int, threads: int | None = None
) -> list[tuple[Window, list[Step]]]:
    """Each timed window, with the script's own account of its steps."""
    os.environ.update(OFFLINE)
    with tempfile.TemporaryDirectory() as folder:
        (result,) = trainmark.run(
            command=script.command(folder, *flags),
            step_function=script.step_function,
            samples_per_step=script.samples_per_step,
            warmup=warmup,
            steps=steps,
            threads=threads,
            repeats=1,
            results=Path(folder, "results"),
        )
        if result.status != "ok":
            raise RuntimeError(f"the run is {result.status}: {result.reason}")
        (record,), logged = result.records, read_log(folder)
    if not all(window.samples for window in record.windows):
        raise RuntimeError(f"its samples were not counted: {record.warnings}")
    edges = itertools.accumulate(
        (window.steps for window in record.windows), initial=sum(w.steps for w in record.warmup)
    )
    timed = []
    # The script is ended before it can log the last window's last step.
    for window, (first, last) in zip(record.windows[:-1], itertools.pairwise(edges), strict=False):
        # It is held still in each window's last update, so that step gets the others' mean time.
        if free := [logged[number] for number in range(first + 1, last)]:
            held = logged[last]._replace(
                seconds=statistics.fmean(step.seconds for step in free),
                cpu_seconds=statistics.fmean(step.cpu_seconds for step in free),
            )
            timed.append((window, [*free, held]))
    return timed


@contextlib.contextmanager
def unhooked_twin(script: Script) -> Iterator[str]:
    """Runs throughout, and gives the folder of its log."""
    variables = os.environ | OFFLINE | dict.fromkeys(THREAD_VARIABLES, "1")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(script.command(folder, "--empty"), env=variables, **quiet) as twin,
    ):
        try:
            yield folder
        finally:
            twin.kill()


def read_log(folder: str) -> dict[int, Step]:
    """By their numbers, from the second step on."""
    (file,) = Path(folder).glob("*.log")
    pairs = itertools.pairwise(
        list(map(float, line.split())) for line in file.read_text().splitlines()
    )
    return {
        number: Step(end - start, int(samples), cpu - earlier_cpu, end)
        for number, ((start, earlier_cpu, _), (end, cpu, samples)) in enumerate(pairs, 2)
    }
