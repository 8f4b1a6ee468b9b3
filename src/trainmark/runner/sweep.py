"""Runs every repeat of a plan, interleaved, saving each as it ends."""

import os
import time
from dataclasses import dataclass, replace

from trainmark.analysis.results import Result, assemble, planned_result, with_scaling
from trainmark.backends.catalog import THREAD_VARIABLES
from trainmark.errors import CaseError
from trainmark.launch.fleet import Fleet
from trainmark.record import Record
from trainmark.runner import schedule
from trainmark.runner.hosts import open_fleet
from trainmark.runner.layout import cores_per_replica
from trainmark.runner.options import Options
from trainmark.runner.plan import Planned, make_plan
from trainmark.runner.preflight import preflight
from trainmark.runner.progress import Observer
from trainmark.runner.repeat import Repeat
from trainmark.runner.resume import adopt_stored
from trainmark.runner.series import Series, new_id, now
from trainmark.store import Store

TOUR_MODELS = ("lenet",)
_TOUR_TIMED_SECONDS = 1.5


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    interrupted: bool = False
    all_saved: bool = True


def run_sweep(options: Options, observer: Observer) -> Outcome | None:
    """None in a launcher's later tasks, which only serve the first."""
    with open_fleet(options) as fleet:
        return _run_on(fleet, options, observer) if fleet else None


def _run_on(fleet: Fleet, options: Options, observer: Observer) -> Outcome:
    seconds = schedule.TIMED_SECONDS if options.models else _TOUR_TIMED_SECONDS
    plan = make_plan(replace(options, models=options.models or TOUR_MODELS), fleet)
    if options.dry_run:
        return Outcome([planned_result(p.case, p.workload, p.refusal) for p in plan])
    store = Store(options.results)
    store.prepare()
    plan = preflight(plan, options.timeout, observer.on_notice)
    run_id = new_id()
    sweep = [
        Series(
            planned=planned,
            position=position,
            repeats=options.repeats,
            label=options.label,
            run_id=run_id,
        )
        for position, planned in enumerate(plan)
    ]
    if options.resume:
        adopt_stored(sweep, store.read(observer.on_notice), options.timeout)
    for message in _thread_notices(max(plan, key=lambda each: each.case.replicas), fleet):
        observer.on_notice(message)
    return _Sweep(sweep, store, observer, options.timeout, seconds, options.profile).run()


@dataclass
class _Sweep:
    series: list[Series]
    store: Store
    observer: Observer
    timeout: float | None
    timed_seconds: float
    profiles: bool
    all_saved: bool = True

    def run(self) -> Outcome:
        interrupted = False
        try:
            self._run_rounds()
        except KeyboardInterrupt:
            interrupted = True
            self._close_interrupted()
        results = [result for series in self.series for result in assemble(series.records)]
        return Outcome(with_scaling(results), interrupted, self.all_saved)

    def _run_rounds(self) -> None:
        """One repeat of each case a round, so that a slow spell of the machine falls on all."""
        durations: dict[str, float] = {}
        done = 0
        while waiting := [series for series in self.series if series.missing()]:
            for series in waiting:
                self._announce(done, durations)
                start = time.perf_counter()
                self._run_repeat(series)
                if not series.ended:
                    durations[series.id] = time.perf_counter() - start
                done += 1

    def _announce(self, done: int, durations: dict[str, float]) -> None:
        left = {series.id: len(series.missing()) for series in self.series}
        seconds_left = None
        if durations:
            typical = sum(durations.values()) / len(durations)
            seconds_left = sum(count * durations.get(key, typical) for key, count in left.items())
        self.observer.on_sweep(done, done + sum(left.values()), seconds_left)

    def _run_repeat(self, series: Series) -> None:
        planned, blank = series.planned, series.blank_record(series.missing()[0])
        if planned.refusal:
            self._keep(series, replace(blank, status="unsupported", reason=planned.refusal))
            return
        if planned.fault:
            self._keep(series, replace(blank, status="failed", reason=planned.fault))
            return
        log = self.store.log_path(blank.id)
        repeat = Repeat(
            replace(blank, log=str(log.relative_to(self.store.folder))),
            planned,
            self.observer.on_progress,
        )
        try:
            with repeat.warmed_up(log, self.timeout):
                repeat.measure(series.steps(), self.timed_seconds)
                try:
                    if self.profiles and not any(record.profile for record in series.records):
                        repeat.profile(self.store.folder)
                finally:
                    self._keep(series, repeat.record)
        except CaseError as error:
            reason = error.reason
            if error.status in ("failed", "timeout", "oom"):
                ended = reason if reason.endswith("\n") else f"{reason.rstrip('.')}. "
                reason = f"{ended}Its log: {error.log or log}"
            self._keep(series, replace(repeat.record, status=error.status, reason=reason))

    def _keep(self, series: Series, record: Record) -> None:
        record = replace(record, created=now())
        series.records.append(record)
        series.ended = record.status != "ok"
        self._save(record)
        self.observer.on_record(record)

    def _close_interrupted(self) -> None:
        for series in self.series:
            if not series.records:
                series.records.append(series.blank_record(0))
            # Also covers a record whose saving the interrupt cut short.
            self._save(series.records[-1])

    def _save(self, record: Record) -> None:
        try:
            self.store.save(record)
        except OSError as error:
            self.all_saved = False
            self.observer.on_notice(
                f"could not save a repeat in {self.store.folder}: {error.strerror}"
            )


def _thread_notices(largest: Planned, fleet: Fleet) -> list[str]:
    case, threads = largest.case, largest.case.threads
    notices = [
        f"{name}={os.environ[name]} is not used: every framework gets {threads} threads. "
        "--threads changes that."
        for name in THREAD_VARIABLES
        if os.environ.get(name, str(threads)) != str(threads)
    ]
    cores = cores_per_replica(fleet.nodes[: case.nodes], case.devices)
    if threads > max(cores, case.replicas == 1):
        total = threads * case.devices
        notices.append(f"{total} threads will share {cores * case.devices:.3g} usable cores.")
    return notices
