"""One repeat: a fresh worker taken from start-up through warm-up to its timed windows."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trainmark.analysis.quality import check_updates, quality_warnings
from trainmark.analysis.statistics import rate
from trainmark.data.batches import steps_per_epoch
from trainmark.data.dataset import Dataset
from trainmark.record import Environment, Memory, Record, Window
from trainmark.runner import schedule
from trainmark.runner.progress import Progress
from trainmark.runner.session import Session
from trainmark.worker import protocol


class Repeat:
    """Fills in `record` as it goes, so that a failure keeps what came before it."""

    def __init__(
        self,
        record: Record,
        dataset: Dataset,
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.record = record
        self._case, self._dataset, self._on_progress = record.case, dataset, on_progress
        self._started = time.perf_counter()
        self._session: Session

    def prepare(self, session: Session) -> None:
        """Everything before the timed windows."""
        self._session = session
        self._enter("start-up")
        environment = session.ask(
            protocol.Load(self._case.framework, self._case.tuning), Environment
        )
        self._note(environment=environment)
        self._note_phases(startup=time.perf_counter() - self._started)

        self._enter("build")
        built = session.ask(protocol.Build(self._case, self._dataset), protocol.Built)
        self._note_phases(data=built.data_seconds, build=built.build_seconds)

        self._enter("the first step")
        self._note(warmup=(session.train(1),))
        self._note_phases(to_first_step=time.perf_counter() - self._started)
        inspected = session.ask(protocol.Inspect(), protocol.Inspected)
        self._note(settings=inspected.settings)
        self._warn(*inspected.warnings)
        self._warm_up()

    def measure(self, steps: int | None, seconds: float) -> None:
        """Time the case's epochs, or this many steps, or else about this many seconds."""
        self._enter("timing")
        if self._case.epochs:
            self._time_epochs(self._case.epochs)
        else:
            step_seconds = min(window.step_seconds for window in self.record.warmup[-2:])
            total = steps or schedule.automatic_steps(step_seconds, seconds)
            self._time_steps(total, total)
        check_updates(self.record.windows)
        self._note(memory=self._session.ask(protocol.Finish(), Memory))
        if self._case.epochs and not self._dataset.is_synthetic:
            self._enter("evaluation")
            evaluated = self._session.ask(protocol.Evaluate(), protocol.Evaluated)
            self._note(accuracy=evaluated.accuracy)
            self._note_phases(evaluation=evaluated.seconds)
        self._warn(*quality_warnings(self.record))
        self._note(status="ok", reason=None)

    def _warm_up(self) -> None:
        self._enter("warm-up")
        while steps := schedule.next_warmup_steps(self.record.warmup, self._case.warmup):
            window = self._session.train(steps)
            self._note(warmup=(*self.record.warmup, window))
            done = sum(window.steps for window in self.record.warmup[1:])
            self._report(
                step=done, steps=self._case.warmup, rate=rate([window]), loss=window.last_loss
            )
        if self._case.warmup is None and not schedule.has_settled(self.record.warmup):
            self._warn("warm-up ran out of time before the steps settled; set --warmup")

    def _time_epochs(self, epochs: int) -> None:
        # Warm-up's training is undone, so that the accuracy is that of exactly these epochs.
        self._session.ask(protocol.Restart(), protocol.Done)
        size = self._case.epoch_size or self._dataset.samples("train")
        steps = steps_per_epoch(size, self._case.global_batch_size)
        for _ in range(epochs):
            windows = self._time_steps(steps, steps * epochs)
            loss = sum(window.mean_loss * window.steps for window in windows) / steps
            self._note(epoch_losses=(*self.record.epoch_losses, loss))

    def _time_steps(self, steps: int, total: int) -> tuple[Window, ...]:
        first = len(self.record.windows)
        done = sum(window.steps for window in self.record.windows)
        end = done + steps
        while done < end:
            latest = (self.record.windows or self.record.warmup)[-1]
            size = schedule.next_window_steps(latest.step_seconds, total, end - done)
            window = self._session.train(size)
            self._note(windows=(*self.record.windows, window))
            done += size
            recent = rate(self.record.windows[-20:])
            self._report(
                step=done,
                steps=total,
                rate=recent,
                loss=window.last_loss,
                seconds_left=(total - done) * self._case.global_batch_size / recent,
            )
        return self.record.windows[first:]

    def _enter(self, phase: str) -> None:
        self._session.phase = phase
        self._session.on_tick = self._report
        self._report()

    def _report(self, **figures: Any) -> None:
        self._on_progress(
            Progress(
                case=self._case,
                phase=self._session.phase,
                repeat=self.record.repeat + 1,
                repeats=self.record.repeats,
                **figures,
            )
        )

    def _note(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def _note_phases(self, **seconds: float) -> None:
        self._note(phases=replace(self.record.phases, **seconds))

    def _warn(self, *warnings: str) -> None:
        self._note(warnings=(*self.record.warnings, *warnings))
