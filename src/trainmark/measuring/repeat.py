"""One repeat: fresh workers taken from start-up through warm-up to their timed windows."""

import base64
import contextlib
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.data.order import steps_per_epoch
from trainmark.errors import CaseError, NoRoomError
from trainmark.launch.host import Host
from trainmark.launch.session import Session
from trainmark.measuring import ranks
from trainmark.measuring.progress import Observer, Progress
from trainmark.measuring.sampling import Sampling, open_sampling
from trainmark.measuring.schedule import Schedule, has_settled
from trainmark.measuring.stalls import with_stalls
from trainmark.measuring.startup import compile_cache, launch_case, start_case
from trainmark.measuring.watch import WindowWatch
from trainmark.planning.planned import Planned
from trainmark.planning.room import card_rooms, shortage
from trainmark.planning.topology import Topology
from trainmark.results.quality import check_updates, meets_target, missed_target, quality_warnings
from trainmark.results.statistics import rate, rate_unit
from trainmark.schema.footprint import Footprint
from trainmark.schema.record import Evaluation, Peak, Record, Window
from trainmark.schema.traits import narrower_than_asked, precision_traits, strategy_traits
from trainmark.worker import protocol

_PROFILED_STEPS = 5


class Repeat:
    """Fills in `record` as it goes, so that a failure keeps what came before it."""

    def __init__(
        self,
        record: Record,
        planned: Planned,
        observer: Observer | None = None,
        peaks: dict[object, Peak] | None = None,
    ) -> None:
        """`peaks` holds those that the run has measured. Without it, none is."""
        self.record, self._peaks = record, peaks
        self._case, self._planned, self._observer = record.case, planned, observer or Observer()
        self._phase = "start-up"
        self._is_interrupted = False
        self._launched: Session | None = None
        self._hosts: list[Host] = []
        self._session: Session
        self._sampling: Sampling
        self._schedule: Schedule
        self._watch: WindowWatch

    @contextlib.contextmanager
    def warmed_up(self, log: Path | None, timeout: float | None) -> Iterator[Session]:
        """Live workers, with everything before the timed windows done."""
        with self.started(log, timeout) as session:
            self.warm_up()
            yield session

    @contextlib.contextmanager
    def launched(self, log: Path | None, timeout: float | None) -> Iterator[None]:
        """Before `started`, to import beside other cases. Its start-up is then not timed."""
        cache = compile_cache(self._planned, self.record.series)
        with launch_case(self._planned, log, timeout, cache) as self._launched:
            self._hosts = self._launched.hosts
            yield

    @contextlib.contextmanager
    def started(self, log: Path | None, timeout: float | None) -> Iterator[Session]:
        """Live workers, with their framework loaded."""
        if reason := self._planned.refusal or self._planned.fault:
            self._note(log=None)
            raise CaseError("unsupported" if self._planned.refusal else "failed", reason)
        if reason := self._planned.shortage:
            self._note(log=None)
            raise NoRoomError("oom", reason)
        self._started = time.perf_counter()
        self._report()
        with (
            self._start(log, timeout) as (self._session, topology),
            open_sampling(self._session, topology) as self._sampling,
        ):
            self._hosts = self._session.hosts
            trainers = {rank.host for rank in self.record.ranks if rank.role == "trainer"}
            self._watch = WindowWatch(self._sampling, trainers, self._warn)
            try:
                yield self._session
            finally:
                self._take_session_warnings()

    @contextlib.contextmanager
    def _start(self, log: Path | None, timeout: float | None) -> Iterator[tuple[Session, Topology]]:
        planned = self._planned
        self._note(ranks=ranks.describe_ranks(self._case, planned.topology))
        cache = compile_cache(planned, self.record.series)
        with start_case(planned, log, timeout, self._report, cache, self._launched) as session:
            yield session, planned.topology

    def warm_up(self) -> None:
        session = self._session
        first, *others = session.environments
        self._note(environment=first, other_environments=tuple(others))
        self._take_session_warnings()
        self._warn(*self._cache_warnings())
        self._note_phases(startup=self._since_start())

        self._enter("build")
        self._check_room(session)
        planned = self._planned
        build = protocol.Build(
            self._case, planned.recipe, planned.dataset, planned.source, planned.low_memory
        )
        built = session.ask(build, protocol.Built)
        self._note_phases(data=built.data_seconds, build=built.build_seconds)
        self._schedule = Schedule(
            built.shapes,
            built.prefetched,
            asynchronous=not strategy_traits(self._case.strategy).synchronous,
            on_gpu=self._case.device == "gpu",
        )

        self._enter("the first step")
        self._note(warmup=(session.train(1),))
        self._note_phases(to_first_step=self._since_start())
        inspected = session.ask(protocol.Inspect(), protocol.Inspected)
        assert inspected.workload
        self._note(settings=inspected.settings, workload=inspected.workload)
        self._warn(*inspected.warnings)
        self._warm_up()
        session.ask(protocol.EndWarmup(), protocol.Done)

    def has_lost_an_agent(self) -> bool:
        return any(host.lost.is_set() for host in self._hosts)

    def _since_start(self) -> float | None:
        return None if self._launched else time.perf_counter() - self._started

    def peak_resident_bytes(self) -> int | None:
        """So far, of its largest trainer."""
        found = self._session.ask_trainers(protocol.ReadMemory(), protocol.Resident)
        return max(each.peak_bytes or 0 for each in found) or None

    def _check_room(self, session: Session) -> None:
        """What planning could not know: the GPUs' sizes, and a user's layer tree."""
        planned, sizes = self._planned, [each.gpu_bytes for each in session.identities]
        self._note(ranks=ranks.with_gpu_bytes(self.record.ranks, sizes))
        order = planned.estimate_order
        if footprint := session.ask(order, Footprint) if order else planned.footprint:
            if footprint.estimated_bytes:
                self._note(estimated_bytes=footprint.estimated_bytes, estimated_reason=None)
            rooms = planned.host_rooms if self._case.device == "cpu" else card_rooms(sizes)
            if reason := shortage(footprint, self._case, rooms):
                raise NoRoomError("oom", reason)

    def measure(self, steps: int | None, seconds: float) -> None:
        """Time the case's epochs, or this many steps, or else about this many seconds."""
        self._enter("timing")
        self.start_sensors()
        self._restart()
        if self._case.epochs:
            self._time_epochs(self._case.epochs)
        else:
            total = self._total_steps(steps, seconds)
            self._time_steps(total, total)
        self.read_sensors()
        windows = self.record.windows
        timed = sum(window.steps for window in windows)
        pace = sum(window.seconds for window in windows) / timed
        if not self._case.epochs and 2 * timed < self._schedule.steps_to_outlast_queue(pace):
            self._warn("batches decoded beforehand may flatter so few steps; give more --steps")
        self.conclude()

    def begin_turns(self, steps: int | None, seconds: float) -> int:
        """In place of `measure`: gives the steps to make, and leaves the workers suspended."""
        self.suspend(False)
        self._enter("timing")
        self._restart()
        self.suspend(True)
        return self._total_steps(steps, seconds)

    def next_turn_steps(self, left: int) -> int:
        return self._schedule.next_turn_steps((self.record.windows or self.record.warmup)[-1], left)

    def take_turn(self, steps: int, total: int) -> None:
        self._wake(True)
        self.train(steps)
        self._wake(False)
        self._report_timing(total)

    def end_turns(self) -> None:
        self._wake(True)
        self.read_sensors()
        self.conclude()

    def _wake(self, awake: bool) -> None:
        """The samplers of many cases would add up to a load of their own."""
        self.suspend(not awake)
        self._sampling.suspend(not awake)

    def _restart(self) -> None:
        if self._case.epochs or self._schedule.shapes > 1:
            # Warm-up's training is undone, so that the accuracy is that of exactly these epochs,
            # and every framework is timed on the same batches.
            self._session.ask(protocol.Restart(), protocol.Done)

    def _total_steps(self, steps: int | None, seconds: float) -> int:
        total = steps or self.steps_to_time(seconds)
        if total % (shapes := self._schedule.shapes):
            self._warn(f"steps differ in length; give --steps in multiples of {shapes}")
        return total

    def start_sensors(self) -> None:
        self._watch.start_run()

    def read_sensors(self) -> None:
        self._note(sensors=self._watch.end_run())

    def steps_lasting(self, seconds: float) -> int:
        """In whole rounds of the batch shapes."""
        return self._schedule.steps_lasting(self.record.warmup[-1].step_seconds, seconds)

    def steps_to_time(self, seconds: float) -> int:
        """As many as `measure` takes for that time: enough to outlast a loader's queue."""
        step_seconds = min(window.step_seconds for window in self.record.warmup[-2:])
        return self._schedule.automatic_steps(step_seconds, seconds)

    def train(self, steps: int) -> Window:
        """One timed window."""
        self._session.phase = self._phase = "timing"
        with self._watch.window():
            window = self._session.train(steps)
        self._note(
            windows=(*self.record.windows, window),
            ranks=ranks.with_window(self.record.ranks, self._session.parts, window),
        )
        self._sampling.add(self._session.parts)
        self._observer.on_window(self.record, self._session.parts)
        return window

    def warm_up_further(self, steps: int) -> None:
        self._note(warmup=(*self.record.warmup, self._session.train(steps)))

    def suspend(self, suspended: bool) -> None:
        self._session.suspend(suspended)

    def conclude(self) -> None:
        """Check that the timed windows were real training."""
        self._watch.end_turns()
        self._note(windows=with_stalls(self.record.warmup, self.record.windows, self._watch.pauses))
        check_updates(self.record.windows)
        finished = self._session.ask_trainers(protocol.Finish(), protocol.Finished)
        ranks.check_in_step(self._case, self.record.ranks, finished)
        self.record = ranks.with_flops(self.record, finished)
        self._note(ranks=ranks.with_memory(self.record.ranks, finished))
        self._note(memory=ranks.fullest_memory(self.record.ranks))
        self._note(settings=self.record.settings | finished[0].settings)
        self._note(code=finished[0].code, batch_shapes=finished[0].batch_shapes)
        self._warn(*ranks.code_warnings(finished))
        self._take_session_warnings()
        # The ranks of a command may each do something else.
        speakers = finished if self._case.command else finished[:1]
        self._warn(*dict.fromkeys(warning for each in speakers for warning in each.warnings))
        self._warn(*quality_warnings(self.record))
        # The repeat now counts, even if Ctrl-C cuts the rest short.
        self._note(status="ok", reason=None)
        if self._peaks is not None and self.record.windows[0].flops:
            key = (self._planned.launch_key, self._planned.python, self._case.precision)
            computed = self.record.settings.get("compute_dtype")
            if reason := narrower_than_asked(self._case.precision, computed):
                peak = Peak(None, reason)
            else:
                peak = self._peaks.get(key) or self._measure_peak()
            self._note(peak=peak)
            if peak.flops_per_second:
                self._peaks[key] = peak

    def skip_extras(self) -> None:
        """After Ctrl-C, it measures no peak and saves no profile."""
        self._is_interrupted = True

    def profile(self, results: Path) -> None:
        """Trace a few more steps. The measurement stands, whatever becomes of them."""
        if self._is_interrupted:
            return
        folder = Path("profiles", self.record.id)

        def save(rank: int, chunk: protocol.TraceChunk) -> None:
            parts = [part for part in chunk.file.split("/") if part != ".."]
            file = Path(results, folder, f"rank{rank}", *parts)
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as trace:
                trace.write(base64.b64decode(chunk.base64))

        self._enter("profiling")
        self._session.on_trace_chunk = save
        try:
            self._session.ask(protocol.Profile(_PROFILED_STEPS), protocol.Done)
        except (CaseError, OSError) as error:
            self._warn(f"no profile was saved: {error}")
        else:
            self._note(profile=str(folder))

    def _take_session_warnings(self) -> None:
        self._warn(*(each for each in self._session.warnings if each not in self.record.warnings))

    def _cache_warnings(self) -> list[str]:
        name, found = FRAMEWORKS[self._case.framework].cache_variable, self.record.environment
        if self._case.compile == "on" and found and name in found.variables:
            return [f"{name} is set, so it decides whether compiling is cold or cached"]
        return []

    def _measure_peak(self) -> Peak:
        """The measurement stands, whatever becomes of this."""
        if self._is_interrupted:
            return Peak(None, "the run was interrupted")
        if precision_traits(self._case.precision).float8:
            return Peak(None, "no fp8 product is measured, and a bf16 one is no peak for it")
        self._session.phase = "the matrix product"
        try:
            parts = self._session.ask_trainers(protocol.MeasurePeak(), Peak)
        except CaseError as error:
            parts = [Peak(None, error.reason)]
        failed = (part for part in parts if part.flops_per_second is None)
        return next(failed, Peak(sum(part.flops_per_second or 0 for part in parts)))

    def _warm_up(self) -> None:
        self._enter("warm-up")
        if self._schedule.shapes > 1:
            # These compile too, so they get a set-up command's patience.
            others = self._session.train(self._schedule.shapes - 1, compiles=True)
            self._note(warmup=(*self.record.warmup, others))
        start, requested = len(self.record.warmup) - 1, self._case.warmup
        while steps := self._schedule.next_warmup_steps(self.record.warmup[start:], requested):
            window = self._session.train(steps)
            self._note(warmup=(*self.record.warmup, window))
            done = sum(window.steps for window in self.record.warmup[start + 1 :])
            self._report(
                step=done,
                steps=requested,
                rate=rate([window]),
                unit=rate_unit([window]),
                loss=window.last_loss,
            )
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
            tests = "each" if case.target_accuracy else self._planned.tests
            if dataset.samples("test") and (tests == "each" or (tests, epoch) == ("last", epochs)):
                self._enter("evaluation")
                # Every rank with a share of the weights must take part in each forward pass.
                orders = [protocol.Evaluate(epoch)] * (
                    case.batching.total_devices if case.shards > 1 else 1
                )
                evaluation, *_ = self._session.ask_each(orders, Evaluation)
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
            done += self.train(size).steps
            self._report_timing(total)
        return self.record.windows[first:]

    def _report_timing(self, total: int) -> None:
        latest, done = self.record.windows[-20:], sum(w.steps for w in self.record.windows)
        self._report(
            step=done,
            steps=total,
            rate=rate(latest),
            unit=rate_unit(latest),
            loss=latest[-1].last_loss,
            seconds_left=(total - done) * statistics.fmean(w.step_seconds for w in latest),
        )

    def _enter(self, phase: str) -> None:
        self._session.phase = self._phase = phase
        self._report()

    def _report(self, **figures: Any) -> None:
        self._observer.on_progress(
            Progress(
                case=self._case,
                phase=self._phase,
                repeat=self.record.repeat + 1,
                repeats=self.record.repeats,
                **figures,
            )
        )

    def _note(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def _note_phases(self, **seconds: float | None) -> None:
        self._note(phases=replace(self.record.phases, **seconds))

    def _warn(self, *warnings: str) -> None:
        self._note(warnings=(*self.record.warnings, *warnings))
