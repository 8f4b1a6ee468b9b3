"""What `health` says."""

import statistics
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from trainmark.experiments.health import describe_work
from trainmark.reporting.columns import written
from trainmark.reporting.console import print_grid
from trainmark.reporting.text import printable
from trainmark.results.health import Health, describe_state
from trainmark.results.metrics import BUS_BANDWIDTH, THROUGHPUT


def print_health(console: Console, health: Health, has_baseline: bool) -> None:
    console.print(printable(describe_work(health.case)), style="bold", soft_wrap=True)
    sick = {(problem.host, problem.device): problem.kind for problem in health.problems}
    rows: list[list[str | Text]] = [
        [
            each.name + describe_state(each.gpu),
            _rate(each.alone),
            _rate(each.together),
            Text(
                sick.get((each.host, each.device), "ok"), "red" * ((each.host, each.device) in sick)
            ),
        ]
        for each in health.devices
    ]
    print_grid(console, ["Device", f"{THROUGHPUT.heading} alone", "Together", "Verdict"], rows)
    links = [
        [
            f"{link.name}: {link.transport or 'failed'}",
            str(link.ranks),
            written(BUS_BANDWIDTH, link.bytes_per_second),
            written(THROUGHPUT, link.samples_per_second),
        ]
        for link in health.links
    ]
    if links:
        console.print()
        print_grid(
            console, ["All-reduce", "Ranks", BUS_BANDWIDTH.heading, THROUGHPUT.heading], links
        )
    console.print()
    for problem in health.problems:
        console.print(printable(problem.message), style="bold red", soft_wrap=True)
    if not health.problems:
        limit = "" if has_baseline else " Without --baseline, devices that are all slow would pass."
        console.print(f"No device stands out.{limit}", soft_wrap=True)


def _rate(rates: Sequence[float]) -> str:
    return written(THROUGHPUT, statistics.fmean(rates) if rates else None)
