"""What a chart holds. The scripts draw it, and write no figure that is not spelled out here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trainmark.reporting import formatting
from trainmark.results.summary import Summary

# The rest are a key press away.
MOST_BARS, MOST_LINES = 24, 10
# JSON has no infinity.
_LARGEST = 1e300


class Bar(NamedTuple):
    """A tuple, since a large fleet has thousands."""

    name: str
    value: float
    text: str
    low: float | None
    high: float | None
    remark: str
    # One of the page's colours, or "bad".
    colour: str


@dataclass(frozen=True)
class BarList:
    bars: Sequence[Bar]
    noun: str = "case"
    most: int = MOST_BARS
    # Shares are drawn against 100%, and not against the largest of them.
    are_shares: bool = False


@dataclass(frozen=True, kw_only=True)
class Line:
    name: str
    colour: str
    kind: Literal["curve", "dots", "failures"] = "curve"
    # Tells lines of one colour apart.
    pattern: int = 0
    is_shown: bool = True
    # Each has an item for every point, or none at all.
    x: Sequence[float]
    y: Sequence[float]
    texts: Sequence[str]
    remarks: Sequence[str] = ()
    lows: Sequence[float | None] = ()
    highs: Sequence[float | None] = ()
    tags: Sequence[str] = ()
    ideal: Sequence[float] = ()


@dataclass(frozen=True)
class Level:
    """The rate between two change points."""

    start: int
    end: int
    rate: float
    text: str
    # Of the change that began it.
    change: str = ""
    is_slower: bool = False


@dataclass(frozen=True)
class Plot:
    lines: Sequence[Line]
    x: str
    y: str
    # Dates are in seconds since 1970.
    scale: Literal["linear", "log", "date"] = "linear"
    ticks: Sequence[float] = ()
    levels: Sequence[Level] = ()


@dataclass(frozen=True)
class Remark:
    text: str
    tone: str = "plain"
    # What the sentence has no room for.
    more: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    section: str
    title: str
    caption: str
    drawing: BarList | Plot
    remarks: Sequence[Remark] = ()
    # Its id in the page, if findings may link to it.
    anchor: str = ""


def short(value: float) -> float:
    return float(f"{min(value, _LARGEST):.5g}")


def bound(value: float | None) -> float | None:
    return value and short(value)


def interval_text(result: Summary) -> str:
    if result.low is None or result.high is None:
        return "1 repeat"
    return f"{formatting.number(result.low)}-{formatting.number(result.high)}"
