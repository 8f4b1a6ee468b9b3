"""The one timing loop."""

import math
import time
from collections.abc import Callable

from trainmark.backends.base import Trainer
from trainmark.errors import CaseError
from trainmark.record import Window


def time_window(
    trainer: Trainer,
    steps: int,
    batch_size: int,
    clock: Callable[[], float] = time.perf_counter,
) -> Window:
    compilations, skipped = trainer.compilations(), trainer.skipped_updates()
    trainer.wait()
    cpu_start, start = time.process_time(), clock()
    trainer.train(steps)
    trainer.wait()
    seconds, cpu_seconds = clock() - start, time.process_time() - cpu_start

    losses = trainer.take_losses()
    if len(losses) != steps:
        raise CaseError("failed", f"{len(losses)} steps ran where {steps} were asked for")
    for loss in losses:
        if not math.isfinite(loss):
            raise CaseError("diverged", f"the loss became {loss}. Try a lower --lr")
    return Window(
        steps=steps,
        samples=steps * batch_size,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        first_loss=losses[0],
        mean_loss=math.fsum(losses) / steps,
        last_loss=losses[-1],
        skipped_updates=trainer.skipped_updates() - skipped,
        compilations=trainer.compilations() - compilations,
    )
