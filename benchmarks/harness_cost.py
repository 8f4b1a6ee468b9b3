"""What the timing loop adds to a step of about 1 ms, and what `run` adds to a repeat."""

import statistics
import subprocess
import sys
import tempfile
import time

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

LOOP_TARGET, REPEAT_TARGET = 0.01, 0.5
STEPS, WINDOWS, REPEATS = 100, 9, 5
SMALL = {"models": "lenet", "device": "cpu", "batch_size": 1, "optimizer": "sgd", "lr": 1e-4}


def loop_cost(framework: str) -> bool:
    """The time outside the steps of a real window, less that of a bare loop."""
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
    extras, steps = [], []
    for _ in range(WINDOWS):
        outside = []
        for loop in (bare, lambda: job.train(STEPS).window.seconds):
            inside = 0.0
            outside.append(loop() - inside)
        extras.append((outside[1] - outside[0]) / STEPS)
        steps.append(inside / STEPS)
    extra = statistics.median(extras)
    print(
        f"{framework}: the loop adds {1e6 * extra:.1f} us to a step of "
        f"{1e3 * statistics.median(steps):.1f} ms, or {extra / 1e-3:.2%} of 1 ms, "
        f"target under {LOOP_TARGET:.0%}"
    )
    return extra / 1e-3 < LOOP_TARGET


def own_start_seconds(link: LocalLink) -> float:
    """A worker's start before it loads a framework, less that of Python with NumPy."""
    extras = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import numpy"], check=True)
        between = time.perf_counter()
        with open_session(Program(sys.executable), None, link) as session:
            session.ask(protocol.Identify(()), protocol.Identity)
            extras.append(time.perf_counter() - between - (between - start))
    return statistics.median(extras)


class Starts(Observer):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_repeat(self, *_details: object) -> None:
        self.times.append(time.perf_counter())


def repeat_cost(framework: str, own_start: float) -> bool:
    """From one repeat's start to the next's, less start-up, building the model, and all steps."""
    starts = Starts()
    with tempfile.TemporaryDirectory() as folder:
        given = {
            "framework": framework,
            "steps": 20,
            "warmup": 2,
            "repeats": REPEATS + 1,
            "results": folder,
        }
        (result,) = run_suite(single_sweep(parse_options(SMALL | given)), starts).results
    extras = []
    for record, start, end in zip(result.records, starts.times, starts.times[1:], strict=False):
        steps = sum(window.seconds for window in (*record.warmup, *record.windows))
        extras.append(end - start - record.phases.startup - record.phases.build - steps + own_start)
    extra = statistics.median(extras)
    print(f"{framework}: run adds {extra:.2f} s to a repeat, target under {REPEAT_TARGET} s")
    return extra < REPEAT_TARGET


def main() -> int:
    if sys.argv[1:]:
        return 0 if loop_cost(sys.argv[1]) else 1
    met = [
        not subprocess.run([sys.executable, __file__, name], stderr=subprocess.DEVNULL).returncode
        for name in FRAMEWORKS
    ]
    with (link := LocalLink()).kept_open():
        own_start = own_start_seconds(link)
    print(f"a worker's own start takes {own_start:.2f} s, which the next figures include")
    met += [repeat_cost(framework, own_start) for framework in FRAMEWORKS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
