"""What `explain` found, as it is stored with a record."""

from dataclasses import dataclass
from typing import Literal

from trainmark.schema.breakdown import Operator, Shares
from trainmark.schema.case import Case

AdviceVerdict = Literal[
    "faster", "slower", "same", "inconclusive", "failed", "not applied", "untried"
]


@dataclass(frozen=True)
class Ratio:
    """Of two rates, with its 95% interval."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    function: str
    share: float
    # Empty where the file could not be read.
    source: str = ""


@dataclass(frozen=True, kw_only=True)
class SlowRank:
    rank: int
    # The share of the step that the others spend waiting for it.
    share: float
    # Of its own step.
    shares: Shares


@dataclass(frozen=True, kw_only=True)
class Advice:
    change: str
    # The rate with the change, over that without it.
    ratio: Ratio | None = None
    verdict: AdviceVerdict = "untried"
    reason: str | None = None
    pairs: int = 0
    # What the user types to get it: a flag, variables or a line of code.
    how: str | None = None
    changes_mathematics: bool = False
    # In what way.
    caution: str | None = None


@dataclass(frozen=True, kw_only=True)
class Cost:
    """The seconds that a phase, an operator or a line takes on each side."""

    name: str
    a: float
    b: float
    # Of a line. `earlier_source` is A's text, where that differs.
    source: str = ""
    earlier_source: str = ""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """From A to B. Each list has first what adds most to the difference."""

    a: Case
    # What was recorded otherwise, such as an option, a version or the commit.
    changes: tuple[str, ...] = ()
    # B's rate over A's.
    ratio: Ratio
    verdict: Literal["faster", "slower", "same", "inconclusive"]
    pairs: int
    # What the seconds are the time of.
    per: Literal["step", "sample"]
    total: Cost
    phases: tuple[Cost, ...]
    operators: tuple[Cost, ...]
    lines: tuple[Cost, ...]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """With a slow rank, `shares` are those of the ranks that wait, and the lists are its own."""

    steps: int
    shares: Shares
    fused: tuple[str, ...] = ()
    operators: tuple[Operator, ...] = ()
    lines: tuple[SourceLine, ...] = ()
    slow_rank: SlowRank | None = None
    advice: tuple[Advice, ...] = ()
    difference: Difference | None = None
    # The least difference that mattered to the verdicts, as a fraction.
    threshold: float = 0.05
    notes: tuple[str, ...] = ()
