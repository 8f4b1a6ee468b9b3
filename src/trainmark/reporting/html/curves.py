"""A workload's line charts: over batch sizes, over replicas, and over the steps of a repeat."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from trainmark.reporting import formatting
from trainmark.reporting.columns import written
from trainmark.reporting.html.bars import bar
from trainmark.reporting.html.charts import (
    MOST_LINES,
    BarList,
    Chart,
    Line,
    Plot,
    bound,
    interval_text,
    short,
)
from trainmark.reporting.html.workload import Workload
from trainmark.results.identity import batch_curve_key, scaling_key
from trainmark.results.metrics import SCALING_EFFICIENCY
from trainmark.results.result import efficiency_over, measured_records
from trainmark.results.standings import Entry
from trainmark.schema.case import Case
from trainmark.schema.record import Record

# Counts that span more than this would crowd their ticks on a linear axis.
_LINEAR_SPAN = 8
_Points = list[tuple[int, float]]


def curve_charts(workload: Workload) -> Iterator[Chart]:
    yield from _batch_sizes(workload)
    yield from _scaling(workload)
    yield from _over_steps(workload, "Step times", "ms per step", _step_times)
    yield from _over_steps(workload, "Loss curves", "loss", _losses)


def _batch_sizes(workload: Workload) -> Iterator[Chart]:
    if curves := _curves(workload, batch_curve_key, _batch):
        lines = _lines(workload, curves, _batch, "batch_size")
        plot = Plot(lines, "batch per device", workload.unit, "log", _ticks(lines))
        yield Chart("Batch size", workload.title, workload.unit, plot)


def _scaling(workload: Workload) -> Iterator[Chart]:
    if not (curves := _curves(workload, scaling_key, _replicas)):
        return
    lines, bars = _lines(workload, curves, _replicas, "devices", "nodes", "device_ids"), []
    for number, (curve, line) in enumerate(zip(curves, lines, strict=True)):
        first, tags = curve[0], []
        for each in curve:
            found = efficiency_over(each.result, first.result)
            text, *ends = (written(SCALING_EFFICIENCY, v) for v in vars(found).values())
            tags.append(text * (_replicas(each) > _replicas(first)))
            if tags[-1]:
                against = f"against {formatting.plural(_replicas(first), 'replica')}"
                interval = " to ".join(ends) * (found.high is not None)
                bars.append(bar(workload, each, found, text, interval, against))
        ideal = [short(first.rate * count / line.x[0]) for count in line.x]
        lines[number] = replace(line, tags=tags, ideal=ideal)
    ticks = _ticks(lines)
    is_wide = ticks[-1] > _LINEAR_SPAN * ticks[0]
    plot = Plot(lines, "replicas", workload.unit, "log" if is_wide else "linear", ticks)
    yield Chart("Scaling", workload.title, f"{workload.unit}; the faint lines are ideal", plot)
    yield Chart("Scaling", workload.title, "scaling efficiency", BarList(bars, are_shares=True))


def _batch(entry: Entry) -> int:
    return entry.result.case.batch_size


def _replicas(entry: Entry) -> int:
    return entry.result.case.replicas


def _curves(
    workload: Workload, key: Callable[[Case], Case], x: Callable[[Entry], int]
) -> list[list[Entry]]:
    groups = (sorted(group, key=x) for group in workload.grouped(key))
    return [each for each in groups if x(each[0]) < x(each[-1])]


def _lines(
    workload: Workload, curves: Sequence[Sequence[Entry]], x: Callable[[Entry], int], *swept: str
) -> list[Line]:
    names = workload.curve_names(swept)
    lines = [
        Line(
            name=names[curve[0]],
            colour=workload.colours[curve[0]],
            x=list(map(x, curve)),
            y=[short(each.rate) for each in curve],
            texts=[f"{formatting.number(e.rate)} ({interval_text(e.summary)})" for e in curve],
            lows=[bound(each.summary.low) for each in curve],
            highs=[bound(each.summary.high) for each in curve],
        )
        for curve in curves
    ]
    return _styled(workload, lines)


def _over_steps(
    workload: Workload, section: str, unit: str, points: Callable[[Record], _Points]
) -> Iterator[Chart]:
    lines = [
        Line(
            name=workload.names[entry],
            colour=workload.colours[entry],
            x=[step for step, _ in found],
            y=[short(value) for _, value in found],
            texts=[formatting.number(value) for _, value in found],
        )
        for entry in workload.entries
        if (found := points(measured_records(entry.result)[0]))
    ]
    if any(line.x[1:] for line in lines):
        yield Chart(section, workload.title, unit, Plot(_styled(workload, lines), "step", unit))


def _styled(workload: Workload, lines: Sequence[Line]) -> list[Line]:
    styles = workload.line_styles([each.colour for each in lines])
    return [
        replace(line, colour=colour, pattern=pattern, is_shown=number < MOST_LINES)
        for number, (line, (colour, pattern)) in enumerate(zip(lines, styles, strict=True))
    ]


def _ticks(lines: Sequence[Line]) -> list[float]:
    return sorted({x for line in lines for x in line.x})


def _step_times(record: Record) -> _Points:
    steps = itertools.accumulate(window.steps for window in record.windows)
    return [(n, 1000 * each.step_seconds) for n, each in zip(steps, record.windows, strict=True)]


def _losses(record: Record) -> _Points:
    # After warm-up, epochs and sequences of several lengths start again from the first weights.
    restarted = record.case.epochs or record.windows[0].tokens
    windows = record.windows if restarted else (*record.warmup, *record.windows)
    steps = itertools.accumulate(window.steps for window in windows)
    pairs = zip(steps, windows, strict=True)
    return [(step, each.last_loss) for step, each in pairs if each.last_loss is not None]
