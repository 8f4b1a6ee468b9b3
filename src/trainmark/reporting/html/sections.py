"""The page's sections, in order. Those with nothing in them are left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from trainmark.reporting.html.charts import Chart


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    # The name of its own template. Without one, it holds the charts that name it.
    template: str = ""
    charts: Sequence[Chart] = ()
    # The charts before the fold.
    most: int = 12

    @property
    def anchor(self) -> str:
        return self.template or self.title.lower().replace(" ", "-")


_FIRST = (
    Section(
        "What changed",
        "Cases whose rate moved and stayed there. Slowdowns that still stand come first.",
        most=6,
    ),
    Section(
        "Ranking",
        "The latest result of each case, and its rate over the fastest, with 95% intervals.",
    ),
    Section("Hosts", "Each host's latest result, where several have equal hardware.", most=4),
    Section("History", "Cases in which no lasting change was found.", most=4),
    Section(
        "Earlier work",
        "These cases have since done other work under the same name, which is not compared.",
        most=2,
    ),
    Section("Cases without a number", "Each host's last try of a case.", "failures"),
    Section("Health", "The latest check of each set of hosts, devices and model.", "health"),
    Section(
        "Scores",
        "The latest of the suite standard on each machine. Each table is of different work.",
        "scores",
    ),
    Section("Cost", "At the price that each run was given."),
    Section("MFU", "The model's FLOP/s, over the data sheet's peak for its devices."),
    Section("Where the time goes", "The latest explanation of each case.", "explanations"),
    Section("Batch size"),
    Section("Scaling", "Efficiency is the rate per replica, over that of the fewest replicas."),
    Section(
        "Precision and compilers", "Each case against itself in fp32, uncompiled where it can be."
    ),
    Section("Time to first step", "From starting the process, with imports and compilation."),
    Section("Step times", "Of each timed window in the first repeat. A slope is drift."),
    Section(
        "Loss curves",
        "At the end of each window in the first repeat. With equal work, they lie on one curve.",
    ),
    Section("Training quality", "On the test data. The time to a target leaves out evaluation."),
    Section("Input wait", "How long steps waited for their batches."),
    Section("Power and memory"),
)
_LAST = (
    Section("Machines", "Hosts with equal hardware are one machine.", "machines"),
    Section("All results", template="results"),
)


def sections(charts: Sequence[Chart], templates: Collection[str]) -> list[Section]:
    """`templates` are those that have something to show. A metric may name a new section."""
    by_title: dict[str, list[Chart]] = {}
    for chart in charts:
        by_title.setdefault(chart.section, []).append(chart)
    known = {each.title for each in _FIRST}
    every = [*_FIRST, *(Section(title) for title in by_title if title not in known), *_LAST]
    filled = (replace(each, charts=by_title.get(each.title, ())) for each in every)
    return [each for each in filled if each.charts or each.template in templates]
