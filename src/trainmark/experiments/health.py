"""The same short case on each device alone, then on all at once, and then across the links."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from trainmark.errors import CaseError, InputError
from trainmark.experiments.bandwidth import examine_link, plan_link
from trainmark.launch.fleet import Fleet
from trainmark.launch.launchers import Launch
from trainmark.launch.threads import impatient_pool
from trainmark.measuring.progress import Observer, Progress
from trainmark.measuring.recorder import Keeper
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.series import Series, new_id
from trainmark.options.case_options import Options
from trainmark.planning.cases import find_target
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import Planned, chosen_frameworks, make_plan
from trainmark.planning.topology import Layout, spot_of_each_replica
from trainmark.results.health import (
    Baseline,
    DeviceHealth,
    Health,
    LinkHealth,
    find_baseline,
    find_problems,
    in_phase,
)
from trainmark.results.result import Result
from trainmark.results.statistics import rate

T = TypeVar("T")

_MODELS = {"cpu": "resnet20", "gpu": "resnet50"}
_TURN_SECONDS, _ALONE_SECONDS, _FEWEST_TURNS = 0.1, 2.5, 6
_WINDOW_SECONDS, _TOGETHER_SECONDS, _SOAK_SECONDS = 0.5, 3.0, 30.0


@dataclass(frozen=True)
class Checkup:
    # A fraction.
    threshold: float
    soak_seconds: float | None
    baseline: Sequence[Result] | None


def check_health(
    options: Options, launch: Launch | None, checkup: Checkup, observer: Observer
) -> Health | None:
    """None in a launcher's later tasks, which only serve the first."""
    with open_fleet(options, launch, observer.on_notice) as fleet:
        if not fleet:
            return None
        whole = _plan(options, fleet)
        baseline = _baseline(checkup, whole)
        if baseline and baseline.devices > whole.case.devices and not options.devices:
            whole = _plan(replace(options, devices=(baseline.devices,)), fleet)
        clinic = _Clinic(whole, fleet, options, observer)
        devices = clinic.examine_devices(checkup.soak_seconds)
        links = clinic.examine_links({each.host for each in devices if each.failure})
    problems = find_problems(devices, links, checkup.threshold, baseline)
    return Health(case=whole.case, devices=devices, links=links, problems=problems)


def _plan(options: Options, fleet: Fleet) -> Planned:
    """The case on every device at once. The host with the most says how many there should be."""
    wanted = replace(options, devices=options.devices or ("all",))
    framework = chosen_frameworks(options)[0]
    find = functools.partial(find_target, framework, wanted)
    targets = _at_once([functools.partial(find, Fleet((node,))) for node in fleet.nodes])
    device = "gpu" if any(target.device == "gpu" for target in targets) else "cpu"
    if wanted.devices == ("all",):
        pairs = zip(fleet.nodes, targets, strict=True)
        most = max(node.slots or node.devices(target.visible_devices) for node, target in pairs)
        wanted = replace(wanted, devices=(most,))
    models = options.models or (_MODELS[device],)
    wanted = replace(wanted, models=models, framework=options.framework or (framework,))
    plan = make_plan(replace(wanted, device="gpu" if device == "gpu" else "cpu"), fleet)
    if plan[1:]:
        raise InputError("health runs one case, so no option can be a list.")
    if plan[0].refusal:
        raise InputError(f"this case is unsupported: {plan[0].refusal}.")
    return plan[0]


def _baseline(checkup: Checkup, whole: Planned) -> Baseline | None:
    if checkup.baseline is None:
        return None
    if baseline := find_baseline(checkup.baseline, whole.case):
        return baseline
    case = whole.case
    raise InputError(
        f"the baseline has no result of {case.model} in {case.framework} on one {case.device} "
        f"device at batch {case.batch_size}, {case.precision} and --threads {case.threads}. "
        "Make it with `trainmark health` and the same options."
    )


def _at_once(jobs: Sequence[Callable[[], T]]) -> list[T]:
    with impatient_pool(max(1, len(jobs))) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


@dataclass
class _Patient:
    host: str
    number: int
    machine: str
    alone: Series
    together: Series
    failure: str | None = None
    repeat: Repeat = field(init=False)
    alone_windows: int = 0


class _Clinic:
    def __init__(self, whole: Planned, fleet: Fleet, options: Options, observer: Observer) -> None:
        self._whole, self._fleet, self._options, self._observer = whole, fleet, options, observer
        self._keeper = Keeper(options.results, Observer())
        self._run_id, self._positions = new_id(), itertools.count()

    def examine_devices(self, soak_seconds: float | None) -> tuple[DeviceHealth, ...]:
        patients, repeats = self._admit(), self._options.repeats
        for number in range(repeats):
            self._observer.on_sweep(number, repeats, None)
            # A soak is unbroken, so the last repeat has all of it.
            seconds = soak_seconds if soak_seconds and number + 1 == repeats else _TOGETHER_SECONDS
            self._round([each for each in patients if not each.failure], number, seconds)
        return tuple(
            _device_health(each, (soak_seconds or 0) >= _SOAK_SECONDS) for each in patients
        )

    def examine_links(self, sick_hosts: set[str]) -> tuple[LinkHealth, ...]:
        nodes = tuple(node for node in self._fleet.nodes if node.name not in sick_hosts)
        groups = [(node,) for node in nodes if self._whole.case.devices > 1]
        links = []
        for group in [*groups, nodes] if nodes[1:] else groups:
            series = self._new_series(plan_link(self._whole, Fleet(group)))
            self._observer.on_progress(Progress(case=series.planned.case, phase="all-reduce"))
            hosts = tuple(node.name for node in group)
            links.append(examine_link(series, hosts, self._keeper, self._options.timeout))
        return tuple(links)

    def _new_series(self, planned: Planned) -> Series:
        position, label = next(self._positions), self._options.label or "health"
        return Series(planned=planned, position=position, label=label, run_id=self._run_id)

    def _admit(self) -> list[_Patient]:
        case, patients = self._whole.case, []
        for spot in spot_of_each_replica(case, self._fleet):
            one = replace(case, devices=1, nodes=1, global_batch_size=case.batch_size)
            planned = replace(
                self._whole, case=replace(one, device_ids=spot.device_ids), layout=Layout((spot,))
            )
            series = self._new_series(planned), self._new_series(planned)
            patients.append(
                _Patient(spot.link.name, spot.device_ids[0], spot.link.survey.kernel, *series)
            )
        return patients

    def _round(self, patients: list[_Patient], number: int, seconds: float) -> None:
        with contextlib.ExitStack() as stack:

            def start(patient: _Patient) -> None:
                patient.repeat, log = self._keeper.new_repeat(patient.alone, number)
                stack.enter_context(patient.repeat.warmed_up(log, self._options.timeout))

            def for_each(phase: str, action: Callable[[_Patient], object]) -> None:
                self._observer.on_progress(Progress(case=self._whole.case, phase=phase))
                _at_once([functools.partial(self._attempt, each, action) for each in patients])

            for_each("start-up", start)
            self._observer.on_progress(Progress(case=self._whole.case, phase="each device alone"))
            machines = {each.machine for each in patients}
            wards = [[each for each in patients if each.machine == one] for one in machines]
            _at_once([functools.partial(self._one_at_a_time, ward) for ward in wards])
            for_each("start of the sensors", lambda each: each.repeat.start_sensors())
            for_each(
                "all devices together", functools.partial(_work_until, time.monotonic() + seconds)
            )
            for_each("end of the sensors", lambda each: each.repeat.read_sensors())
            for_each("checks", lambda each: each.repeat.conclude())
            for patient in (each for each in patients if not each.failure):
                self._keep_both(patient)

    def _one_at_a_time(self, ward: list[_Patient]) -> None:
        """In short turns, forth and back, so that the machine's noise falls on all alike."""
        ward = [each for each in ward if not each.failure]
        if not ward:
            return
        steps = max(each.repeat.steps_lasting(_TURN_SECONDS) for each in ward)
        quickest = min(each.repeat.record.warmup[-1].step_seconds for each in ward)
        turns = max(_FEWEST_TURNS, round(_ALONE_SECONDS / steps / quickest))
        for patient in ward:
            patient.repeat.suspend(True)
        for patient in (ward + ward[::-1]) * (turns // 2):
            patient.repeat.suspend(False)
            self._attempt(patient, lambda each: each.repeat.train(steps))
            patient.repeat.suspend(True)
        for patient in ward:
            patient.repeat.suspend(False)
            patient.alone_windows = len(patient.repeat.record.windows)

    def _attempt(self, patient: _Patient, action: Callable[[_Patient], object]) -> None:
        try:
            if not patient.failure:
                action(patient)
        except CaseError as error:
            patient.failure = self._keeper.keep(patient.alone, patient.repeat.record, error).reason

    def _keep_both(self, patient: _Patient) -> None:
        """One process did both, and each is a result of its own."""
        record, split = patient.repeat.record, patient.alone_windows
        ranks = tuple(replace(rank, samples=None, seconds=None) for rank in record.ranks)
        record = replace(record, ranks=ranks, warnings=())
        alone = replace(record, windows=record.windows[:split], sensors=())
        self._keeper.keep(patient.alone, in_phase(alone, "alone"))
        blank = patient.together.blank_record(record.repeat)
        together = replace(
            record,
            id=blank.id,
            series=blank.series,
            position=blank.position,
            windows=record.windows[split:],
        )
        self._keeper.keep(patient.together, in_phase(together, "together"))


def _work_until(end: float, patient: _Patient) -> None:
    steps = patient.repeat.steps_lasting(_WINDOW_SECONDS)
    patient.repeat.train(steps)
    while time.monotonic() < end:
        patient.repeat.train(steps)


def _device_health(patient: _Patient, soaked: bool) -> DeviceHealth:
    found = DeviceHealth(host=patient.host, device=patient.number, failure=patient.failure)
    if patient.failure:
        return found
    last = patient.together.records[-1]
    third = max(1, len(last.windows) // 3)
    return replace(
        found,
        alone=tuple(rate(record.windows) for record in patient.alone.records),
        together=tuple(rate(record.windows) for record in patient.together.records),
        endurance=(rate(last.windows[-third:]) / rate(last.windows[:third]),) if soaked else (),
        gpu=next((gpu for host in last.sensors for gpu in host.gpus), None),
    )
