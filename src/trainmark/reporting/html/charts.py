"""The charts of one workload, as Plotly's figures."""

import html
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.reporting import labels
from trainmark.results import metrics, ranking
from trainmark.results.figure import Bars, Metric, as_estimate
from trainmark.results.identity import (
    PHASE_SETTING,
    batch_curve_key,
    host_of,
    in_plain_fp32,
    scaling_key,
)
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import Estimate
from trainmark.results.work import work_changes
from trainmark.schema.case import Case

Trace = dict[str, Any]

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {"torch": "#d55e00", "tensorflow": "#e69f00", "jax": "#0072b2", "paddle": "#009e73"}
OTHER_COLOUR = "#8a8f98"
MOST_BARS, MOST_LINES, _MOST_POINTS = 24, 10, 120
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


@dataclass(frozen=True)
class Chart:
    section: str
    title: str
    traces: list[Trace]
    x: str
    y: str = ""
    # For bars, whose names stand in place of an axis.
    rows: int = 0
    x_values: Sequence[int] = ()
    left_out: int = 0


def speed(result: Result) -> float:
    return result.throughput.value if result.throughput else 0


def colour(result: Result) -> str:
    return COLOURS.get(result.case.framework, OTHER_COLOUR)


def names_of(results: Sequence[Result], ignoring: Sequence[str] = ()) -> list[str]:
    varying = set(labels.varying_facets([result.case for result in results])) - set(ignoring)
    on_hosts = len(set(map(host_of, results))) > 1
    return [
        " ".join(
            filter(
                None,
                [
                    labels.case_name(result.case, varying),
                    host_of(result) * on_hosts,
                    str(result.settings.get(PHASE_SETTING, "")),
                ],
            )
        )
        for result in results
    ]


class Charts:
    """`ranked` is the latest result of each case, the fastest first."""

    def __init__(self, title: str, ranked: Sequence[Result], past: Sequence[list[Result]]) -> None:
        self._title, self._ranked, self._past = title, ranked, past
        self._unit = metrics.rate_metric(ranked[0]).unit
        self._names = dict(zip(map(id, ranked), names_of(ranked), strict=True))

    def all(self) -> Iterator[Chart]:
        charts = [
            *(self._bars(metric, metric.chart) for metric in metrics.METRICS if metric.chart),
            self._batch_curves(),
            self._scaling(),
            self._gains(),
            self._over_steps("Step times", "ms per step", _step_times),
            self._over_steps("Loss curves", "loss", _losses),
            self._history(),
        ]
        return (chart for chart in charts if chart.traces)

    def _bars(self, metric: Metric, bars: Bars) -> Chart:
        found = [
            (self._names[id(result)], result, _scaled(as_estimate(value), bars.scale))
            for result in self._ranked
            if (value := metric.read(result)) is not None
        ]
        has_length = any(estimate.value for *_, estimate in found)
        return _bar_chart(bars.section, self._title, bars.axis, found if has_length else [])

    def _batch_curves(self) -> Chart:
        groups = self._grouped(batch_curve_key)
        lines = [sorted(group, key=lambda r: r.case.batch_size) for group in groups]
        return self._curves(
            "Batch size", "batch per device", lines, lambda case: case.batch_size, "batch_size"
        )

    def _scaling(self) -> Chart:
        lines = [
            sorted(group, key=lambda r: r.case.replicas) for group in self._grouped(scaling_key)
        ]
        lines = [line for line in lines if line[0].case.replicas < line[-1].case.replicas]
        chart = self._curves(
            "Scaling",
            "replicas; dotted is ideal",
            lines,
            lambda case: case.replicas,
            "devices",
            "nodes",
        )
        for first, *_, last in lines[:MOST_LINES]:
            ends = [first.case.replicas, last.case.replicas]
            ideal = [speed(first) * count / ends[0] for count in ends]
            style = {"color": colour(first), "dash": "dot", "width": 1}
            chart.traces.append(
                {
                    "x": ends,
                    "y": ideal,
                    "mode": "lines",
                    "line": style,
                    "name": "ideal",
                    "showlegend": False,
                }
            )
        return chart

    def _gains(self) -> Chart:
        known = {(result.case, host_of(result)): result for result in self._ranked}
        found = []
        for result in self._ranked:
            case = result.case
            always = case.framework in FRAMEWORKS and FRAMEWORKS[case.framework].always_compiles
            plain = in_plain_fp32(case, always)
            if plain != case and (base := known.get((plain, host_of(result)))):
                ratio = ranking.ratio(measured_records(result), measured_records(base))
                found.append((self._names[id(result)], result, ratio))
        return _bar_chart(
            "Precision and compilers", self._title, "rate over that of plain fp32", found
        )

    def _over_steps(
        self, section: str, unit: str, points: Callable[[Result], list[tuple[int, float]]]
    ) -> Chart:
        found = [(r, each) for r in self._ranked[:MOST_LINES] if (each := points(r))]
        traces = []
        for (result, each), style in zip(found, _styles([r for r, _ in found]), strict=True):
            x, y = zip(*each[:: 1 + len(each) // _MOST_POINTS], strict=True)
            name = html.escape(self._names[id(result)])
            traces.append(
                {
                    "x": x,
                    "y": [_short(v) for v in y],
                    "mode": "lines+markers",
                    "line": style,
                    "name": name,
                }
            )
        return Chart(
            section,
            self._title,
            traces,
            "step, in the first repeat",
            unit,
            left_out=len(self._ranked[MOST_LINES:]),
        )

    def _history(self) -> Chart:
        alike = (
            [
                r
                for r in line
                if r.throughput
                and r.throughput.unit == self._unit
                and not work_changes(r.records[-1], line[-1].records[-1])
            ]
            for line in self._past
        )
        lines = [line[-_MOST_POINTS:] for line in alike if line[1:] and id(line[-1]) in self._names]
        traces = [
            _line(line, [str(r.created)[:19] for r in line], self._names[id(line[-1])], style)
            for line, style in zip(
                lines[:MOST_LINES], _styles([each[0] for each in lines]), strict=False
            )
        ]
        return Chart(
            "History",
            self._title,
            traces,
            "UTC",
            self._unit,
            left_out=len(lines[MOST_LINES:]),
        )

    def _grouped(self, key: Callable[[Case], Case]) -> list[list[Result]]:
        groups: dict[object, list[Result]] = {}
        for result in self._ranked:
            if PHASE_SETTING not in result.settings:
                groups.setdefault((key(result.case), host_of(result)), []).append(result)
        return [group for group in groups.values() if group[1:]]

    def _curves(
        self,
        section: str,
        axis: str,
        lines: list[list[Result]],
        x: Callable[[Case], int],
        *swept: str,
    ) -> Chart:
        shown = lines[:MOST_LINES]
        firsts = [line[0] for line in shown]
        traces = [
            _line(line, [x(result.case) for result in line], name, style)
            for line, name, style in zip(
                shown, names_of(firsts, swept), _styles(firsts), strict=True
            )
        ]
        ticks = sorted({value for trace in traces for value in trace["x"]})
        return Chart(
            section,
            self._title,
            traces,
            axis,
            self._unit,
            x_values=ticks,
            left_out=len(lines[MOST_LINES:]),
        )


def _bar_chart(
    section: str, title: str, unit: str, found: list[tuple[str, Result, Estimate]]
) -> Chart:
    shown = found[:MOST_BARS]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [_short(value.value) for *_, value in shown],
        "y": list(range(len(shown))),
        "customdata": [html.escape(name) for name, *_ in shown],
        "marker": {"color": [colour(result) for _, result, _ in shown]},
        "error_x": _errors([value for *_, value in shown]),
    }
    return Chart(
        section,
        title,
        [trace] if shown else [],
        unit,
        rows=len(shown),
        left_out=len(found[MOST_BARS:]),
    )


def _line(results: Sequence[Result], x: Sequence[object], name: str, style: Trace) -> Trace:
    return {
        "x": x,
        "y": [_short(speed(result)) for result in results],
        "error_y": _errors([result.throughput for result in results if result.throughput])
        | {"color": style["color"]},
        "mode": "lines+markers",
        "line": style,
        "name": html.escape(name),
    }


def _errors(estimates: Sequence[Estimate]) -> Trace:
    return {
        "array": [each.high and _short(each.high - each.value) for each in estimates],
        "arrayminus": [each.low and _short(each.value - each.low) for each in estimates],
        "visible": any(each.high for each in estimates),
        "thickness": 1.2,
        "width": 3,
    }


def _styles(results: Sequence[Result]) -> list[Trace]:
    """A framework keeps its colour, so its lines differ by their dashes."""
    dashes = {shade: itertools.cycle(_DASHES) for shade in map(colour, results)}
    return [{"color": shade, "dash": next(dashes[shade])} for shade in map(colour, results)]


def _step_times(result: Result) -> list[tuple[int, float]]:
    windows = measured_records(result)[0].windows
    steps = itertools.accumulate(window.steps for window in windows)
    return [(step, 1000 * each.step_seconds) for step, each in zip(steps, windows, strict=True)]


def _losses(result: Result) -> list[tuple[int, float]]:
    record = measured_records(result)[0]
    # After warm-up, epochs and sequences of several lengths start again from the first weights.
    restarted = record.case.epochs or record.windows[0].tokens
    windows = record.windows if restarted else (*record.warmup, *record.windows)
    steps = itertools.accumulate(window.steps for window in windows)
    pairs = zip(steps, windows, strict=True)
    return [(step, each.last_loss) for step, each in pairs if each.last_loss is not None]


def _scaled(estimate: Estimate, scale: float) -> Estimate:
    low, high = (bound and bound * scale for bound in (estimate.low, estimate.high))
    return Estimate(estimate.value * scale, low, high)


def _short(value: float) -> float:
    return float(f"{value:.5g}")
