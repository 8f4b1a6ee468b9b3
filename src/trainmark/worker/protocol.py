"""The controller's commands to a worker, and its replies: one for each, or a `Failure`."""

from dataclasses import dataclass

from trainmark.case import Case
from trainmark.data.dataset import Dataset
from trainmark.errors import Status
from trainmark.record import Environment, Memory, Setting, Window


@dataclass(frozen=True)
class Load:
    """Import the framework. Always first; answered by its `Environment`."""

    framework: str
    tuning: bool


@dataclass(frozen=True)
class Build:
    case: Case
    dataset: Dataset


@dataclass(frozen=True)
class Built:
    data_seconds: float
    build_seconds: float


@dataclass(frozen=True)
class Train:
    """Answered by the `Window` of these steps."""

    steps: int


@dataclass(frozen=True)
class Inspect:
    """After the first step: check that the framework is doing what was asked."""


@dataclass(frozen=True)
class Inspected:
    settings: dict[str, Setting]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Restart:
    """Go back to the initial weights and the first batch."""


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Finish:
    """Check that the weights have moved and are finite. Answered by the peak `Memory`."""


@dataclass(frozen=True)
class Evaluate:
    pass


@dataclass(frozen=True)
class Evaluated:
    accuracy: float
    seconds: float


@dataclass(frozen=True)
class Verify:
    case: Case
    dataset: Dataset


@dataclass(frozen=True)
class Check:
    name: str
    # None where the values were not finite.
    error: float | None
    tolerance: float
    # The tensor that contributes most to the error.
    where: str | None = None

    @property
    def passed(self) -> bool:
        return self.error is not None and self.error <= self.tolerance


@dataclass(frozen=True)
class Verified:
    checks: tuple[Check, ...]


@dataclass(frozen=True)
class Heartbeat:
    """Sent during a long command, to show progress."""


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str


Command = Load | Build | Train | Inspect | Restart | Finish | Evaluate | Verify
Reply = (
    Environment
    | Built
    | Window
    | Inspected
    | Done
    | Memory
    | Evaluated
    | Verified
    | Heartbeat
    | Failure
)
