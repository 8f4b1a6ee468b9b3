"""A workload's lists of bars: its ranking, and one for each figure that asks for a chart."""

from collections.abc import Iterator
from dataclasses import replace

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.reporting import formatting
from trainmark.reporting.columns import written
from trainmark.reporting.html.charts import Bar, BarList, Chart, Remark, bound, interval_text, short
from trainmark.reporting.html.workload import Workload
from trainmark.results import metrics, ranking
from trainmark.results.figure import Bars, Metric, as_estimate
from trainmark.results.identity import in_plain_fp32
from trainmark.results.overview import Overview
from trainmark.results.result import measured_records
from trainmark.results.standings import Entry, lead
from trainmark.results.statistics import Estimate


def ranking_chart(workload: Workload, overview: Overview, anchor: str) -> Chart:
    entries, bars = workload.entries, []
    best = next((each for each in entries if each.is_typical), entries[0])
    is_dated = len({each.summary.date for each in entries}) > 1
    slow = {each.result for each in overview.slow_hosts}
    ended = {(each.history, each.result.hosts): each.result.status for each in overview.failures}
    for each in entries:
        found, fleet = each.summary, len(each.history.latest)
        place = "fastest" if each is entries[0] and fleet == 1 else "1.00x"
        if each is not best:
            place = formatting.ratio(lead(best.result, each.result).inverse())
        remarks = [interval_text(found), place * (len(entries) > 1), found.date * is_dated]
        remarks += [f"typical of {fleet:,} hosts"] * (each.is_typical and fleet > 2)
        remarks += ["slow host"] * (found in slow) + ["has a warning"] * bool(each.result.warnings)
        if status := ended.get((each.history, found.hosts)):
            remarks.append(f"its last try: {status}")
        estimate = Estimate(each.rate, found.low, found.high)
        bars.append(bar(workload, each, estimate, formatting.number(each.rate), *remarks))
    left_out = sum(len(line.latest) for line in {each.history for each in entries}) - len(entries)
    said = f"The section Hosts has {formatting.plural(left_out, 'more result')} of these cases."
    caption = "; ".join(filter(None, [workload.unit, workload.shared()]))
    notes = [Remark(said)] * (left_out > 0)
    return Chart("Ranking", workload.title, caption, BarList(bars), notes, anchor)


def figure_charts(workload: Workload) -> Iterator[Chart]:
    for metric in metrics.METRICS:
        if metric.chart:
            yield from _figure(workload, metric, metric.chart)
    yield from _gains(workload)


def bar(workload: Workload, entry: Entry, found: Estimate, text: str, *remarks: str) -> Bar:
    return Bar(
        workload.names[entry],
        short(found.value),
        text,
        bound(found.low),
        bound(found.high),
        " · ".join(filter(None, remarks)),
        workload.colours[entry],
    )


def _figure(workload: Workload, metric: Metric, declared: Bars) -> Iterator[Chart]:
    values = {each: metric.read(each.result) for each in workload.entries}
    found = {each: as_estimate(value) for each, value in values.items() if value is not None}
    bars = []
    for each, estimate in found.items():
        ends = [written(metric, end) for end in (estimate.low, estimate.high) if end is not None]
        remarks = " to ".join(ends), declared.remark(each.result) or ""
        bars.append(bar(workload, each, estimate, written(metric, estimate), *remarks))
    if any(each.value for each in bars):
        bars.sort(key=lambda each: each.value, reverse=metric.better != "lower")
        notes = _lacking(workload, [each for each in values if each not in found], declared)
        drawing = BarList(bars, are_shares=bars[0].text.endswith("%"))
        yield Chart(declared.section, workload.title, declared.caption, drawing, notes)


def _lacking(workload: Workload, entries: list[Entry], declared: Bars) -> list[Remark]:
    if not entries:
        return []
    names = [
        ": ".join(filter(None, [workload.names[each], declared.remark(each.result)]))
        for each in entries
    ]
    verb = "has" if len(entries) == 1 else "have"
    return [Remark(f"{formatting.plural(len(entries), 'case')} {verb} no such figure.", more=names)]


def _gains(workload: Workload) -> Iterator[Chart]:
    known = {(e.history.case, e.machine): e for e in workload.entries if e.is_typical}
    bars = []
    for (same, machine), each in known.items():
        framework = FRAMEWORKS.get(same.case.framework)
        plain = in_plain_fp32(same.case, bool(framework and framework.always_compiles))
        base = known.get((replace(same, case=plain), machine))
        if base and base is not each:
            gain = ranking.ratio(measured_records(each.result), measured_records(base.result))
            text, _, ends = formatting.ratio(gain).partition(" ")
            bars.append(bar(workload, each, gain, text, ends.strip("()")))
    if bars:
        bars.sort(key=lambda each: each.value, reverse=True)
        caption = "rate over that of plain fp32"
        yield Chart("Precision and compilers", workload.title, caption, BarList(bars))
