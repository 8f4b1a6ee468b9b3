"""One repeat: a fresh worker taken from start-up through warm-up to its timed windows."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trainmark.analysis.quality import check_updates, meets_target, missed_target, quality_warnings
from trainmark.analysis.statistics import rate
from trainmark.data.order import steps_per_epoch
from trainmark.record import Environment, Evaluation, Memory, Record, Window
from trainmark.runner.plan import Planned
from trainmark.runner.progress import Progress
from trainmark.runner.schedule import Schedule, has_settled
from trainmark.runner.session import Session
from trainmark.worker import protocol


class Repeat:
    """Fills in `record` as it goes, so that a failure keeps what came before it."""

    def __init__(
        self,
        record: Record,
        planned: Planned,
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.record = record
        self._case, self._planned, self._on_progress = record.case, planned, on_progress
        self._started = time.perf_counter()
        self._session: Session
        self._schedule: Schedule

    def prepare(self, session: Session) -> None:
        """Everything before the timed windows."""
        self._session = session
        self._enter("start-up")
        load = protocol.Load(self._case.framework, self._case.tuning)
        self._note(environment=session.ask(load, Environment))
        self._note_phases(startup=time.perf_counter() - self._started)

        self._enter("build")
        build = protocol.Build(self._case, self._planned.recipe, self._planned.dataset)
        built = session.ask(build, protocol.Built)
        self._note_phases(data=built.data_seconds, build=built.build_seconds)
        self._schedule = Schedule(built.shapes, built.prefetched)

        self._enter("the first step")
        self._note(warmup=(session.train(1),))
        self._note_phases(to_first_step=time.perf_counter() - self._started)
        inspected = session.ask(protocol.Inspect(), protocol.Inspected)
        self._note(settings=inspected.settings, workload=inspected.workload)
        self._warn(*inspected.warnings)
        self._warm_up()

    def measure(self, steps: int | None, seconds: float) -> None:
        """Time the case's epochs, or this many steps, or else about this many seconds."""
        self._enter("timing")
        if self._case.epochs or self._schedule.shapes > 1:
            # Warm-up's training is undone, so that the accuracy is that of exactly these epochs,
            # and every framework is timed on the same batches.
            self._session.ask(protocol.Restart(), protocol.Done)
        step_seconds = min(window.step_seconds for window in self.record.warmup[-2:])
        if self._case.epochs:
            self._time_epochs(self._case.epochs)
        else:
            total = steps or self._schedule.automatic_steps(step_seconds, seconds)
            self._time_steps(total, total)
            if total % (shapes := self._schedule.shapes):
                self._warn(f"steps differ in length; give --steps in multiples of {shapes}")
        windows = self.record.windows
        check_updates(windows)
        timed = sum(window.steps for window in windows)
        pace = sum(window.seconds for window in windows) / timed
        if not self._case.epochs and 2 * timed < self._schedule.steps_to_outlast_queue(pace):
            self._warn("batches decoded beforehand may flatter so few steps; give more --steps")
        self._note(memory=self._session.ask(protocol.Finish(), Memory))
        self._warn(*quality_warnings(self.record))
        self._note(status="ok", reason=None)

    def _warm_up(self) -> None:
        self._enter("warm-up")
        if self._schedule.shapes > 1:
            # These compile too, so they get a set-up command's patience.
            others = self._session.ask(protocol.Train(self._schedule.shapes - 1), Window)
            self._note(warmup=(*self.record.warmup, others))
        start, requested = len(self.record.warmup) - 1, self._case.warmup
        while steps := self._schedule.next_warmup_steps(self.record.warmup[start:], requested):
            window = self._session.train(steps)
            self._note(warmup=(*self.record.warmup, window))
            done = sum(window.steps for window in self.record.warmup[start + 1 :])
            self._report(step=done, steps=requested, rate=rate([window]), loss=window.last_loss)
        if requested is None and not has_settled(self.record.warmup[start:]):
            self._warn("warm-up ran out of time before the steps settled; set --warmup")

    def _time_epochs(self, epochs: int) -> None:
        case, dataset = self._case, self._planned.dataset
        assert dataset
        steps = steps_per_epoch(case.epoch_size or dataset.samples("train"), case.global_batch_size)
        for epoch in range(1, epochs + 1):
            self._enter("timing")
            # With a target, nobody knows how many more epochs will follow this one.
            windows = self._time_steps(steps, steps * (epoch if case.target_accuracy else epochs))
            if case.input_only:
                continue
            loss = sum((window.mean_loss or 0) * window.steps for window in windows) / steps
            self._note(epoch_losses=(*self.record.epoch_losses, loss))
            if dataset.samples("test") and (case.target_accuracy or epoch == epochs):
                self._enter("evaluation")
                evaluation = self._session.ask(protocol.Evaluate(epoch), Evaluation)
                self._note(evaluations=(*self.record.evaluations, evaluation))
                if case.target_accuracy and meets_target(evaluation, case.target_accuracy):
                    return
        if case.target_accuracy:
            raise missed_target(self.record.evaluations, case.target_accuracy)

    def _time_steps(self, steps: int, total: int) -> tuple[Window, ...]:
        first = len(self.record.windows)
        done = sum(window.steps for window in self.record.windows)
        end = done + steps
        while done < end:
            latest = (self.record.windows or self.record.warmup)[-1]
            size = self._schedule.next_window_steps(latest.step_seconds, total, end - done)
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
