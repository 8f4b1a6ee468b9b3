"""What the declaration of a figure holds. The declarations are in metrics.py."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Literal

from trainmark.results.result import Result
from trainmark.results.statistics import Estimate
from trainmark.schema.case import Case

Value = float | Estimate | None


class Format(Enum):
    """The ways to write a value that a template such as "{:.1%}" cannot."""

    NUMBER = auto()
    # The bounds of an estimate, in place of its value.
    INTERVAL = auto()
    # A ratio, with its bounds if it has any.
    RATIO = auto()
    DURATION = auto()
    SIZE = auto()
    FLOPS = auto()
    BANDWIDTH = auto()
    DOLLARS = auto()


class Shown(Flag):
    """The tables of results that have a column for a metric."""

    NOWHERE = 0
    TERMINAL = auto()
    CSV = auto()
    MARKDOWN = auto()
    HTML = auto()
    EVERYWHERE = TERMINAL | CSV | MARKDOWN | HTML


@dataclass(frozen=True)
class Bars:
    """A bar chart in the HTML report. Its section is made if there is none of that name."""

    section: str
    caption: str
    # Said beside a case's bar, or as the reason why it has none.
    remark: Callable[[Result], str | None] = lambda result: None


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    heading: str
    # Of the value as JSON and CSV hold it. Empty for a fraction, a ratio or a loss.
    unit: str
    # None where neither is.
    better: Literal["higher", "lower"] | None
    format: Format | str


@dataclass(frozen=True, kw_only=True)
class Metric(Figure):
    """A figure of a `Result`. Its name is that of its CSV column."""

    read: Callable[[Result], Value]
    # It reads an `Estimate`, so CSV has NAME_low and NAME_high too.
    has_interval: bool = False
    # Where a case lacks it, tables show the rate over the highest among the case's rivals.
    over_best: bool = False
    shown: Shown = Shown.EVERYWHERE
    # The cases for which the terminal has it in its first table, and not among the details.
    headline: Callable[[Case], bool] = lambda case: False
    # For other cases it only repeats another figure, so a table of those alone leaves it out.
    adds_to: Callable[[Case], bool] = lambda case: True
    chart: Bars | None = None
    # Its names in Bencher and github-action-benchmark, and in DLLogger's summary.
    tracker: str | None = None
    dllogger: str | None = None


def point(value: Value) -> float | None:
    return value.value if isinstance(value, Estimate) else value


def as_estimate(value: float | Estimate) -> Estimate:
    return value if isinstance(value, Estimate) else Estimate(value, None, None)
