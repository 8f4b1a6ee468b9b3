"""Each host's latest result of a case, so that one slow node among many is seen."""

from collections.abc import Mapping

from trainmark.reporting import formatting
from trainmark.reporting.html.charts import Bar, BarList, Chart, bound, interval_text, short
from trainmark.reporting.html.colours import Colours
from trainmark.reporting.names import UNKNOWN_HOST
from trainmark.results.history import History
from trainmark.results.overview import Overview

_MOST_HOSTS = 6


def host_charts(
    overview: Overview, names: Mapping[History, str], colours: Colours
) -> dict[History, Chart]:
    """Those with a slow host first."""
    slow = {each.result: each for each in overview.slow_hosts}
    charts: dict[History, Chart] = {}
    for line in dict.fromkeys([*(each.history for each in slow.values()), *overview.current]):
        if len(line.latest) < 2:
            continue
        colour, bars = colours.of(line.machine, line.case.case.framework), []
        # A host that stands out comes before any that was only measured in slower times.
        for each in sorted(line.latest.values(), key=lambda r: (r not in slow, r.rate)):
            rate, remark = each.rate or 0, f"{interval_text(each)} · {each.date}"
            if each in slow:
                remark = f"slow host: {1 - rate / slow[each].usual_rate:.0%} slower · {remark}"
            name, text = ", ".join(each.hosts) or UNKNOWN_HOST, formatting.number(rate)
            ends, shade = (bound(each.low), bound(each.high)), "bad" if each in slow else colour
            bars.append(Bar(name, short(rate), text, *ends, remark, shade))
        caption = f"{line.measured[-1].unit}; {len(bars):,} hosts, the slowest first"
        drawing = BarList(bars, "host", _MOST_HOSTS)
        anchor = f"hosts-{len(charts) + 1}"
        charts[line] = Chart("Hosts", names[line], caption, drawing, anchor=anchor)
    return charts
