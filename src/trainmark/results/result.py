"""A case's result: its figures, worked out from the records of its repeats.

How each figure is named and shown is declared in metrics.py.
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trainmark.errors import Status
from trainmark.results.cost import cost_per_million, dollars_per_hour
from trainmark.results.identity import peak_key, revision_key, rivals_key, scaling_key, series_key
from trainmark.results.mfu import Mfu, mfu
from trainmark.results.plain import plain
from trainmark.results.power import Power, power
from trainmark.results.quality import goal_warnings, input_warnings, repeat_warnings
from trainmark.results.ranking import ratio, relative_rates
from trainmark.results.statistics import (
    SAMPLE_RATE,
    Estimate,
    compile_seconds,
    estimate_rate,
    estimate_scale,
    rate_unit,
    total_samples,
)
from trainmark.results.work import stated_workload
from trainmark.schema.case import Case
from trainmark.schema.explanation import Explanation
from trainmark.schema.readings import HostReading
from trainmark.schema.record import Code, Environment, Goal, Rank, Record, Setting, Window, Workload

# Some of a Result's. It is built once from these, since copying it is slow in a large store.
_Fields = dict[str, Any]


@dataclass(frozen=True)
class Throughput(Estimate):
    unit: str = SAMPLE_RATE


@dataclass(frozen=True)
class Loss:
    first: float | None = None
    last: float | None = None
    epochs: tuple[float, ...] = ()


@dataclass(frozen=True)
class Efficiency(Estimate):
    """The rate per replica, over that of the sweep's case with this many replicas."""

    baseline_replicas: int


@dataclass(frozen=True, kw_only=True)
class RankResult(Rank):
    """Over all repeats. Its rate is over its own time, so these rates must not be added."""

    samples_per_second: float | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """One case of one run. Unless `status` is "ok", it has a `reason` and no figures."""

    case: Case
    status: Status
    reason: str | None = None
    parameters: int | None = None
    samples: int | None = None
    throughput: Throughput | None = None
    scaling_efficiency: Efficiency | None = None
    ranks: tuple[RankResult, ...] = ()
    loss: Loss = Loss()
    accuracy: float | None = None
    perplexity: float | None = None
    tokens_per_second: float | None = None
    flops_per_second: float | None = None
    # The best measured matrix product, and the training's share of it.
    peak_flops_per_second: float | None = None
    peak_share: float | None = None
    peak_reason: str | None = None
    input_wait_share: float | None = None
    seconds_to_target: Estimate | None = None
    evaluation_seconds: float | None = None
    repeats: int = 0
    step_seconds: float | None = None
    # Of a compiled case: from its first repeat, which compiled cold, and then from the others.
    seconds_to_first_step: float | None = None
    compile_seconds: float | None = None
    later_compile_seconds: float | None = None
    # Under --error.
    error_reached: bool | None = None
    peak_resident_bytes: int | None = None
    # The framework's allocator at its peak, and then all that the fullest device held.
    peak_device_bytes: int | None = None
    peak_device_used_bytes: int | None = None
    power: Power = field(default_factory=Power)
    # Of the first repeat.
    sensors: tuple[HostReading, ...] = ()
    warnings: tuple[str, ...] = ()
    run_id: str | None = None
    label: str | None = None
    created: str | None = None
    workload: Workload | None = None
    settings: dict[str, Setting] = field(default_factory=dict)
    environment: Environment | None = None
    other_environments: tuple[Environment, ...] = ()
    # Within the results folder.
    profile: str | None = None
    records: tuple[Record, ...] = field(default=(), repr=False)
    # The allocator's peak until the end of warm-up, which may be the higher and must fit too.
    startup_device_bytes: int | None = None
    code: Code | None = None
    data_fingerprint: str | None = None
    # Like `evaluation_seconds`, of one repeat, and no part of the rate.
    checkpoint_seconds: float | None = None
    tokens_per_second_per_device: float | None = None
    mfu: Mfu | None = None
    mfu_reason: str | None = None
    # What one device should need. Unlike the figures, a case has it whatever its status.
    estimated_bytes: int | None = None
    estimated_reason: str | None = None
    # The rate over that of the run's fastest case of the same work. None outside a sweep.
    relative: Estimate | None = None
    # Why it did not take short turns with those cases.
    apart_reason: str | None = None
    # Under --price, of all its devices.
    dollars_per_hour: float | None = None
    cost_per_million_samples: float | None = None
    cost_per_million_tokens: float | None = None

    @property
    def explanation(self) -> Explanation | None:
        return self.records[-1].explanation if self.records else None

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it: everything but the raw records."""
        return {name: plain(value) for name, value in vars(self).items() if name != "records"}


def planned_result(case: Case, workload: Workload | None, refusal: str | None) -> Result:
    return Result(
        case=case,
        status="planned",
        reason=f"will be unsupported: {refusal}" if refusal else None,
        parameters=workload.parameters if workload else None,
        workload=workload,
    )


def assemble(records: Iterable[Record]) -> list[Result]:
    """Oldest run first, and each run in the order of its plan."""
    by_series: dict[object, list[Record]] = defaultdict(list)
    run_order: dict[str, int] = {}
    for record in sorted(records, key=lambda record: record.created):
        by_series[series_key(record)].append(record)
        run_order.setdefault(record.run_id, len(run_order))
    groups = sorted(by_series.values(), key=lambda g: (run_order[g[-1].run_id], g[-1].position))
    runs = itertools.groupby(map(_result, groups), lambda result: result.run_id)
    return [result for _, run in runs for result in in_one_run(list(run))]


def in_one_run(results: Sequence[Result]) -> list[Result]:
    """With the figures that depend on the run's other cases."""
    best: dict[object, float] = defaultdict(float)
    for result in results:
        key = peak_key(result)
        best[key] = max(best[key], result.peak_flops_per_second or 0)
    return _ranked(_with_scaling([_against(each, best[peak_key(each)]) for each in results]))


def _ranked(results: list[Result]) -> list[Result]:
    rivals: dict[object, list[int]] = defaultdict(list)
    if any(result.records[-1].group for result in results if result.records):
        for index, result in enumerate(results):
            if result.throughput:
                rivals[rivals_key(result)].append(index)
    for indexes in rivals.values():
        found = relative_rates([measured_records(results[index]) for index in indexes])
        for index, relative in zip(indexes, found, strict=True):
            results[index] = replace(results[index], relative=relative)
    return results


def _against(result: Result, peak: float) -> Result:
    if not (peak and result.flops_per_second) or peak == result.peak_flops_per_second:
        return result
    return replace(result, **_share_of(peak, result.flops_per_second), peak_reason=None)


def _share_of(peak: float, flops_per_second: float) -> _Fields:
    return {"peak_flops_per_second": peak, "peak_share": flops_per_second / peak}


def _with_scaling(sweep: Sequence[Result]) -> list[Result]:
    measured = [result for result in sweep if result.throughput and not result.case.command]
    if len({result.case.replicas for result in measured}) < 2:
        return list(sweep)

    def curve(result: Result) -> object:
        # A resumed run may hold a case from before an edit.
        return scaling_key(result.case), revision_key(result)

    baselines: dict[object, Result] = {}
    for result in sorted(measured, key=lambda result: result.case.replicas):
        baselines.setdefault(curve(result), result)
    return [_scaled(result, baselines.get(curve(result))) for result in sweep]


def _scaled(result: Result, baseline: Result | None) -> Result:
    if not (result.throughput and baseline and baseline.case.replicas < result.case.replicas):
        return result
    gain = efficiency_over(result, baseline)
    efficiency = Efficiency(gain.value, gain.low, gain.high, baseline.case.replicas)
    return replace(result, scaling_efficiency=efficiency)


def efficiency_over(result: Result, baseline: Result) -> Estimate:
    """Its rate per replica, over the baseline's."""
    gain = ratio(measured_records(result), measured_records(baseline))
    ideal = result.case.replicas / baseline.case.replicas
    low, high = (bound and bound / ideal for bound in (gain.low, gain.high))
    return Estimate(gain.value / ideal, low, high)


def measured_windows(result: Result) -> list[tuple[Window, ...]]:
    """Of each repeat."""
    return [record.windows for record in measured_records(result)]


def measured_records(result: Result) -> list[Record]:
    return [record for record in _standing(result.records) if record.status == "ok"]


def _standing(records: Sequence[Record]) -> list[Record]:
    """A resumed run tries a failed repeat again, and the newer attempt stands."""
    attempts = {record.repeat: record for record in records}
    return [attempts[repeat] for repeat in sorted(attempts)]


def _result(records: list[Record]) -> Result:
    standing = _standing(records)
    measured = [record for record in standing if record.status == "ok"]
    failed = [record for record in standing if record.status != "ok"]
    shown, last = (failed or measured)[0], records[-1]
    workload = stated_workload(shown)
    figures: _Fields = {"loss": Loss(_first_loss(shown))}
    if not failed:
        figures = _figures(measured, last.goal)
        figures |= _peak(measured, figures["flops_per_second"]) | _compile_times(measured)
        figures |= _per_device(measured, figures["flops_per_second"], figures["tokens_per_second"])
        figures |= _costs(last, figures["throughput"], figures["tokens_per_second"])
        figures["apart_reason"] = next(
            (r.group.apart for r in measured if r.group and r.group.apart), None
        )
        figures |= _doubts(records, measured, figures["input_wait_share"])
    return Result(
        case=shown.case,
        status=shown.status,
        reason=shown.reason,
        parameters=workload.parameters if workload else None,
        repeats=len(measured),
        run_id=last.run_id,
        label=shown.label,
        created=last.created,
        workload=workload,
        estimated_bytes=shown.estimated_bytes,
        estimated_reason=shown.estimated_reason,
        code=shown.code,
        data_fingerprint=shown.data_fingerprint,
        settings=shown.settings,
        environment=shown.environment,
        other_environments=shown.other_environments,
        profile=next((record.profile for record in records if record.profile), None),
        records=tuple(records),
        **figures,
    )


def _first_loss(record: Record) -> float | None:
    return record.warmup[0].first_loss if record.warmup else None


def _doubts(records: list[Record], measured: list[Record], wait_share: float | None) -> _Fields:
    goal = records[-1].goal
    shortfall = goal_warnings(measured, goal) if goal else ()
    return {
        "warnings": (*repeat_warnings(records, measured), *shortfall, *input_warnings(wait_share)),
        "error_reached": not shortfall if goal else None,
    }


def _peak(measured: list[Record], flops_per_second: float | None) -> _Fields:
    peaks = [record.peak for record in measured if record.peak]
    if best := max(_present(peak.flops_per_second for peak in peaks), default=None):
        return _share_of(best, flops_per_second) if flops_per_second else {}
    unmeasured = "it was not measured" if flops_per_second else "its FLOPs are not counted"
    return {"peak_reason": peaks[0].reason if peaks else unmeasured}


def _per_device(measured: list[Record], flops: float | None, tokens: float | None) -> _Fields:
    case, found = measured[0].case, mfu(measured, flops)
    devices = None if "devices" in case.unknown else case.batching.total_devices
    return {
        "tokens_per_second_per_device": tokens / devices if tokens and devices else None,
        "mfu" if isinstance(found, Mfu) else "mfu_reason": found,
    }


def _costs(latest: Record, throughput: Throughput, tokens: float | None) -> _Fields:
    hourly = dollars_per_hour(latest)
    samples = throughput.value if throughput.unit == SAMPLE_RATE else None
    return {
        "dollars_per_hour": hourly,
        "cost_per_million_samples": cost_per_million(hourly, samples),
        "cost_per_million_tokens": cost_per_million(hourly, tokens),
    }


def _compile_times(measured: list[Record]) -> _Fields:
    cold, *cached = measured
    if cold.case.compile == "off" or cold.case.input_only:
        return {}
    return {
        "seconds_to_first_step": cold.phases.to_first_step,
        "compile_seconds": compile_seconds(cold),
        "later_compile_seconds": _mean(map(compile_seconds, cached)),
    }


def _figures(measured: list[Record], goal: Goal | None) -> _Fields:
    estimate = estimate_rate([record.windows for record in measured], goal.pilot if goal else None)
    windows = [window for record in measured for window in record.windows]
    memories = [record.memory for record in measured if record.memory]
    tested = [record.evaluations for record in measured if record.evaluations]
    first_steps = _present(record.phases.to_first_step for record in measured)
    device_peaks = [m.peak_device_bytes for m in memories if m.peak_device_bytes is not None]
    startup_peaks = [memory.startup_device_bytes for memory in memories]
    held = [gpu.peak_used_bytes for r in measured for host in r.sensors for gpu in host.gpus]
    first, seconds = measured[0], sum(window.seconds for window in windows)

    def per_second(amounts: Iterable[float | None]) -> float | None:
        known = _present(amounts)
        return sum(known) / seconds if len(known) == len(windows) else None

    return {
        "samples": total_samples(windows),
        "throughput": Throughput(estimate.value, estimate.low, estimate.high, rate_unit(windows)),
        "ranks": tuple(
            _over_repeats(each, rate_unit(windows) == SAMPLE_RATE)
            for each in zip(*(record.ranks for record in measured), strict=False)
        ),
        "loss": Loss(_first_loss(first), first.windows[-1].last_loss, first.epoch_losses),
        "accuracy": _mean(evaluations[-1].accuracy for evaluations in tested),
        "perplexity": _mean(evaluations[-1].perplexity for evaluations in tested),
        "evaluation_seconds": _mean(sum(each.seconds for each in every) for every in tested),
        "seconds_to_target": estimate_scale([sum(w.seconds for w in r.windows) for r in measured])
        if first.case.target_accuracy
        else None,
        "tokens_per_second": per_second(window.tokens for window in windows),
        "flops_per_second": per_second(window.flops for window in windows),
        "input_wait_share": None
        if first.case.input_only
        else per_second(window.input_wait_seconds for window in windows),
        "step_seconds": seconds / sum(w.steps for w in windows),
        "seconds_to_first_step": statistics.median(first_steps) if first_steps else None,
        "peak_resident_bytes": max((m.peak_resident_bytes for m in memories), default=None),
        "peak_device_bytes": max(device_peaks, default=None),
        "startup_device_bytes": max(filter(None, startup_peaks), default=None),
        "peak_device_used_bytes": max(filter(None, held), default=None),
        "power": power(measured),
        "sensors": first.sensors,
    } | (_interludes(windows, len(measured)) if first.case.command else {})


def _interludes(windows: Sequence[Window], repeats: int) -> _Fields:
    """None where the timed steps met none, which says nothing of the rest of the script."""
    return {
        "evaluation_seconds": sum(each.evaluation_seconds for each in windows) / repeats or None,
        "checkpoint_seconds": sum(each.checkpoint_seconds for each in windows) / repeats or None,
    }


def _over_repeats(repeats: Sequence[Rank], is_counted: bool) -> RankResult:
    samples = (sum(rank.samples or 0 for rank in repeats) or None) if is_counted else None
    seconds = sum(rank.seconds or 0 for rank in repeats) or None
    sums: _Fields = {"samples": samples, "seconds": seconds}
    return RankResult(
        **vars(repeats[0]) | sums,
        samples_per_second=samples / seconds if samples and seconds else None,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = _present(values)
    return statistics.fmean(known) if known else None


def _present(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
