"""What the timing loop adds to a step of about 1 ms, and what `run` adds to a repeat."""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise

from runner.rows import Form, Row
from targets import Figure, Target, arithmetic_mean

from trainmark.backends.catalog import FRAMEWORKS, load_runtime
from trainmark.experiments.sweep import run_suite
from trainmark.launch.links import LocalLink
from trainmark.launch.messages import Program
from trainmark.launch.session import open_session
from trainmark.measuring.progress import Observer
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.planning.suite import single_sweep
from trainmark.worker import protocol
from trainmark.worker.tree_job import TreeJob

# The first is 1% of a step of 1 ms.
LOOP_MICROSECONDS, REPEAT_SECONDS = Target(most=10), Target(most=0.5)
STEPS, WINDOWS, LOOP_PROCESSES, REPEATS = 100, 9, 3, 5
SMALL = {"models": "lenet", "device": "cpu", "batch_size": 1, "optimizer": "sgd", "lr": 1e-4}


def rows(form: Form) -> list[Row]:
    costs = {
        "loop": (loop_cost, form.count(LOOP_PROCESSES, LOOP_PROCESSES)),
        "repeat": (repeat_cost, form.count(REPEATS, REPEATS)),
    }
    return [
        Row(
            f"harness/{name}/{framework}",
            f"{processes} processes",
            partial(cost, framework, processes),
            in_form=form.long or framework == "torch",
        )
        for name, (cost, processes) in costs.items()
        for framework in FRAMEWORKS
    ]


def loop_cost(framework: str, processes: int) -> list[Figure]:
    extras = []
    for _ in range(processes):
        finished = subprocess.run([sys.executable, __file__, framework], capture_output=True)
        if finished.returncode:
            raise RuntimeError(finished.stderr.decode(errors="replace"))
        extras.append(1e6 * float(finished.stdout.split()[-1]))
    return [arithmetic_mean("what the loop adds to a step", "µs", extras, LOOP_MICROSECONDS)]


def loop_seconds(framework: str) -> float:
    """For each step, the time outside the steps of a real window, less that of a bare loop."""
    (planned,) = make_plan(parse_options({**SMALL, "framework": framework, "threads": 1}))
    order = protocol.Build(planned.case, planned.recipe, planned.dataset)
    job = TreeJob(load_runtime(framework, tuning=True), order, None)
    job.train(STEPS)
    trainer, inside = job._trainer, 0.0
    real_step, batch = trainer.step, trainer._last_batch

    def timed_step(batch: object) -> object:
        nonlocal inside
        start = time.perf_counter()
        loss = real_step(batch)
        inside += time.perf_counter() - start
        return loss

    def bare() -> float:
        start = time.perf_counter()
        for _ in range(STEPS):
            loss = timed_step(batch)
        trainer.feeder.wait([loss])
        return time.perf_counter() - start

    trainer.step = timed_step
    extras = []
    for _ in range(WINDOWS):
        outside = []
        for loop in (bare, lambda: job.train(STEPS).window.seconds):
            inside = 0.0
            outside.append(loop() - inside)
        extras.append((outside[1] - outside[0]) / STEPS)
    return statistics.median(extras)


def own_start_seconds(link: LocalLink) -> float:
    """A worker's start before it loads a framework, less that of Python with NumPy."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import numpy"], check=True)
    between = time.perf_counter()
    with open_session(Program(sys.executable), None, link) as session:
        session.ask(protocol.Identify(()), protocol.Identity)
        return time.perf_counter() - between - (between - start)


class Starts(Observer):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_repeat(self, *_details: object) -> None:
        self.times.append(time.perf_counter())


def repeat_cost(framework: str, repeats: int) -> list[Figure]:
    """From one repeat's start to the next's, less start-up, building the model, and all steps."""
    with (link := LocalLink()).kept_open():
        # The first also waits for the agent, which a run starts only once.
        _, *own_starts = (own_start_seconds(link) for _ in range(repeats + 1))
    starts = Starts()
    with tempfile.TemporaryDirectory() as folder:
        given = {
            "framework": framework,
            "steps": 20,
            "warmup": 2,
            "repeats": repeats + 1,
            "results": folder,
        }
        (result,) = run_suite(single_sweep(parse_options(SMALL | given)), starts).results
    if result.status != "ok":
        raise RuntimeError(f"the run is {result.status}: {result.reason}")
    extras = []
    for record, (start, end), own_start in zip(
        result.records[:-1], pairwise(starts.times), own_starts, strict=True
    ):
        steps = sum(window.seconds for window in (*record.warmup, *record.windows))
        extras.append(end - start - record.phases.startup - record.phases.build - steps + own_start)
    return [arithmetic_mean("what `run` adds to a repeat", "s", extras, REPEAT_SECONDS)]


if __name__ == "__main__":
    print(loop_seconds(sys.argv[1]))
