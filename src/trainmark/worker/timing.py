"""The one timing loop."""

import math
import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import replace

from trainmark.backends.base import Trainer
from trainmark.errors import CaseError
from trainmark.schema.record import Window
from trainmark.worker.protocol import Trained
from trainmark.worker.window import Clock, OpenWindow


class Stopwatch:
    """Adds up the time spent inside it."""

    def __init__(self, clock: Clock = time.perf_counter) -> None:
        self.clock, self.seconds = clock, 0.0

    def __enter__(self) -> None:
        self._start = self.clock()

    def __exit__(self, *_details: object) -> None:
        self.seconds += self.clock() - self._start


def time_window(
    trainer: Trainer, steps: int, waiting: Stopwatch, barrier: Callable[[], None] = lambda: None
) -> Trained:
    compilations, skipped, samples = (
        trainer.compilations(),
        trainer.skipped_updates(),
        trainer.samples,
    )
    waiting.seconds = 0.0
    opened = OpenWindow(waiting.clock, trainer.wait, barrier)
    trainer.train(steps)
    start, own_seconds, seconds, cpu_seconds = opened.close()

    window = Window(
        steps=steps,
        samples=trainer.samples - samples,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        input_wait_seconds=waiting.seconds,
        skipped_updates=trainer.skipped_updates() - skipped,
        compilations=trainer.compilations() - compilations,
    )
    if not trainer.trains:
        return Trained(window, own_seconds, start)
    losses = trainer.take_losses()
    return Trained(_with_losses(window, losses), own_seconds, start, tuple(losses))


def median_seconds(work: Callable[[], object], times: int) -> float:
    """After one call that is not timed."""
    work()
    return statistics.median(timeit.repeat(work, repeat=times, number=1))


def _with_losses(window: Window, losses: list[float]) -> Window:
    if len(losses) != window.steps:
        raise CaseError("failed", f"{len(losses)} steps ran where {window.steps} were asked for")
    for loss in losses:
        if not math.isfinite(loss):
            raise CaseError("diverged", f"the loss became {loss}. Try a lower --lr")
    mean = math.fsum(losses) / len(losses)
    return replace(window, first_loss=losses[0], mean_loss=mean, last_loss=losses[-1])
