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
from trainmark.experiments.resume import changes_since
from trainmark.launch.fleet import Fleet
from trainmark.launch.launchers import Launch
from trainmark.launch.threads import impatient_pool
from trainmark.measuring.progress import Observer, Progress
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.series import Series, new_id
from trainmark.options.declarations import LABELS, OPTIONS, Options
from trainmark.planning.cases import find_target
from trainmark.planning.hosts import open_fleet
from trainmark.planning.plan import chosen_frameworks, make_plan, plan_notices
from trainmark.planning.planned import Planned
from trainmark.planning.suite import single_sweep
from trainmark.planning.topology import Topology, place_each_replica
from trainmark.results.health import (
    Baseline,
    DeviceHealth,
    Health,
    LinkHealth,
    find_baseline,
    find_problems,
    in_phase,
)
from trainmark.results.identity import baseline_key
from trainmark.results.quality import stall_warnings
from trainmark.results.result import Result
from trainmark.results.secrets import stored_case
from trainmark.results.statistics import rate
from trainmark.results.work import work_changes
from trainmark.schema.case import Case
from trainmark.schema.redaction import redacted

T = TypeVar("T")

_MODELS = {"cpu": "resnet20", "gpu": "resnet50"}
_TURN_SECONDS, _ALONE_SECONDS, _FEWEST_TURNS = 0.1, 2.5, 6
_WINDOW_SECONDS, _TOGETHER_SECONDS, _SOAK_SECONDS = 0.5, 3.0, 30.0


@dataclass(frozen=True)
class HealthLimits:
    # A fraction.
    threshold: float
    soak_seconds: float | None
    baseline: Sequence[Result] | None


def check_health(
    options: Options, launch: Launch | None, limits: HealthLimits, observer: Observer
) -> Health | None:
    """None in a launcher's later tasks, which only serve the first."""
    with open_fleet(options, launch, observer.on_notice) as fleet:
        if not fleet:
            return None
        whole = _plan(options, fleet)
        for notice in plan_notices(single_sweep(options), [whole]):
            observer.on_notice(notice)
        baseline = _baseline(limits, whole, observer)
        if baseline and baseline.devices > whole.case.devices and not options.devices:
            whole = _plan(replace(options, devices=(baseline.devices,)), fleet)
        check = _HealthCheck(whole, fleet, options, observer)
        devices = check.examine_devices(limits.soak_seconds)
        links = check.examine_links({each.host for each in devices if each.failure})
    problems = find_problems(devices, links, limits.threshold, baseline)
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


def describe_work(case: Case) -> str:
    """What each device does, by the options that `health` takes."""
    words = [
        label.text(case)
        for name, label in LABELS.items()
        if "health" in OPTIONS[name].commands.split() and name not in ("devices", "device_ids")
    ]
    return " ".join([case.model, case.framework, *filter(None, words)])


def _baseline(limits: HealthLimits, planned: Planned, observer: Observer) -> Baseline | None:
    if limits.baseline is None:
        return None
    case, blank = stored_case(planned.case), redacted(Series(planned=planned).blank_record(0))
    alike = [each for each in limits.baseline if baseline_key(each.case) == baseline_key(case)]
    changes = [work_changes(each.records[-1], blank) for each in alike]
    same = [each for each, changed in zip(alike, changes, strict=True) if not changed]
    if baseline := find_baseline(same, case):
        for edit in changes_since(same[-1].records[-1], blank, planned.recipe.version):
            observer.on_notice(f"since the baseline was measured, {edit}.")
        return baseline
    since = f", since {'; '.join(changes[-1])}" if changes and changes[-1] else ""
    raise InputError(
        f"the baseline has no result of {describe_work(case)} on one device{since}. "
        "Make it with `trainmark health` and the same options."
    )


def _at_once(jobs: Sequence[Callable[[], T]]) -> list[T]:
    with impatient_pool(max(1, len(jobs))) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


@dataclass
class _Device:
    host: str
    number: int
    machine: str
    alone: Series
    together: Series
    failure: str | None = None
    repeat: Repeat = field(init=False)
    alone_windows: int = 0


class _HealthCheck:
    def __init__(self, whole: Planned, fleet: Fleet, options: Options, observer: Observer) -> None:
        self._whole, self._fleet, self._options, self._observer = whole, fleet, options, observer
        self._recorder = Recorder(options.results, Observer())
        self._run_id, self._positions = new_id(), itertools.count()

    def examine_devices(self, soak_seconds: float | None) -> tuple[DeviceHealth, ...]:
        devices, repeats = self._list_devices(), self._options.repeats
        for number in range(repeats):
            self._observer.on_sweep(number, repeats, None)
            # A soak is unbroken, so the last repeat has all of it.
            seconds = soak_seconds if soak_seconds and number + 1 == repeats else _TOGETHER_SECONDS
            self._round([each for each in devices if not each.failure], number, seconds)
        return tuple(_device_health(each, (soak_seconds or 0) >= _SOAK_SECONDS) for each in devices)

    def examine_links(self, sick_hosts: set[str]) -> tuple[LinkHealth, ...]:
        nodes = tuple(node for node in self._fleet.nodes if node.name not in sick_hosts)
        groups = [(node,) for node in nodes if self._whole.case.devices > 1]
        links = []
        for group in [*groups, nodes] if nodes[1:] else groups:
            series = self._new_series(plan_link(self._whole, Fleet(group)))
            self._observer.on_progress(Progress(case=series.planned.case, phase="all-reduce"))
            hosts = tuple(node.name for node in group)
            links.append(examine_link(series, hosts, self._recorder, self._options.timeout))
        return tuple(links)

    def _new_series(self, planned: Planned) -> Series:
        position, label = next(self._positions), self._options.label or "health"
        return Series(planned=planned, position=position, label=label, run_id=self._run_id)

    def _list_devices(self) -> list[_Device]:
        case, devices = self._whole.case, []
        for place in place_each_replica(case, self._fleet):
            one = case.with_batching(case.batching.on(1, 1))
            planned = replace(
                self._whole,
                case=replace(one, device_ids=place.device_ids),
                topology=Topology((place,)),
                flags=self._whole.flags_on([place.link.name]),
            )
            series = self._new_series(planned), self._new_series(planned)
            devices.append(
                _Device(place.link.name, place.device_ids[0], place.link.host_info.kernel, *series)
            )
        return devices

    def _round(self, devices: list[_Device], number: int, seconds: float) -> None:
        with contextlib.ExitStack() as stack:

            def start(device: _Device) -> None:
                device.repeat, log = self._recorder.new_repeat(device.alone, number)
                stack.enter_context(device.repeat.warmed_up(log, self._options.timeout))

            def for_each(phase: str, action: Callable[[_Device], object]) -> None:
                self._observer.on_progress(Progress(case=self._whole.case, phase=phase))
                _at_once([functools.partial(self._attempt, each, action) for each in devices])

            for_each("start-up", start)
            self._observer.on_progress(Progress(case=self._whole.case, phase="each device alone"))
            machines = {each.machine for each in devices}
            by_machine = [[each for each in devices if each.machine == one] for one in machines]
            _at_once(
                [functools.partial(self._one_at_a_time, neighbours) for neighbours in by_machine]
            )
            for_each("start of the sensors", lambda each: each.repeat.start_sensors())
            for_each(
                "all devices together", functools.partial(_work_until, time.monotonic() + seconds)
            )
            for_each("end of the sensors", lambda each: each.repeat.read_sensors())
            for_each("checks", lambda each: each.repeat.conclude())
            for device in (each for each in devices if not each.failure):
                self._keep_both(device)

    def _one_at_a_time(self, neighbours: list[_Device]) -> None:
        """In short turns, forth and back, so that the machine's noise falls on all alike."""
        neighbours = [each for each in neighbours if not each.failure]
        if not neighbours:
            return
        steps = max(each.repeat.steps_lasting(_TURN_SECONDS) for each in neighbours)
        quickest = min(each.repeat.record.warmup[-1].step_seconds for each in neighbours)
        turns = max(_FEWEST_TURNS, round(_ALONE_SECONDS / steps / quickest))
        if self._whole.has_queue:
            # A short turn would train on batches that were prepared before it.
            steps, turns = (
                max(each.repeat.steps_to_time(_ALONE_SECONDS / 2) for each in neighbours),
                2,
            )
        for device in neighbours:
            device.repeat.suspend(True)
        for device in (neighbours + neighbours[::-1]) * (turns // 2):
            device.repeat.suspend(False)
            self._attempt(device, lambda each: each.repeat.train(steps))
            device.repeat.suspend(True)
        for device in neighbours:
            device.repeat.suspend(False)
            device.alone_windows = len(device.repeat.record.windows)

    def _attempt(self, device: _Device, action: Callable[[_Device], object]) -> None:
        try:
            if not device.failure:
                action(device)
        except CaseError as error:
            device.failure = self._recorder.keep(device.alone, device.repeat.record, error).reason

    def _keep_both(self, device: _Device) -> None:
        """One process did both, and each is a result of its own."""
        record, split = device.repeat.record, device.alone_windows
        ranks = tuple(replace(rank, samples=None, seconds=None) for rank in record.ranks)
        # The other warnings would take the two phases for one, or a neighbour for other work.
        record = replace(record, ranks=ranks, warnings=tuple(stall_warnings(record.windows)))
        for stall in record.warnings:
            self._observer.on_notice(f"device {device.number} on {device.host} {stall}.")
        alone = replace(record, windows=record.windows[:split], sensors=())
        self._recorder.keep(device.alone, in_phase(alone, "alone"))
        blank = device.together.blank_record(record.repeat)
        together = replace(
            record,
            id=blank.id,
            series=blank.series,
            position=blank.position,
            windows=record.windows[split:],
        )
        self._recorder.keep(device.together, in_phase(together, "together"))


def _work_until(end: float, device: _Device) -> None:
    steps = device.repeat.steps_lasting(_WINDOW_SECONDS)
    device.repeat.train(steps)
    while time.monotonic() < end:
        device.repeat.train(steps)


def _device_health(device: _Device, soaked: bool) -> DeviceHealth:
    found = DeviceHealth(host=device.host, device=device.number, failure=device.failure)
    if device.failure:
        return found
    last = device.together.records[-1]
    third = max(1, len(last.windows) // 3)
    return replace(
        found,
        alone=tuple(rate(record.windows) for record in device.alone.records),
        together=tuple(rate(record.windows) for record in device.together.records),
        endurance=(rate(last.windows[-third:]) / rate(last.windows[:third]),) if soaked else (),
        gpu=next((gpu for host in last.sensors for gpu in host.gpus), None),
    )
