"""Where the time of a step goes. Every share is a fraction of the step's wall time."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Shares:
    """They sum to 1."""

    input: float = 0.0
    forward: float = 0.0
    backward: float = 0.0
    update: float = 0.0
    communication: float = 0.0
    other: float = 0.0


@dataclass(frozen=True)
class Operator:
    name: str
    share: float


@dataclass(frozen=True)
class Line:
    """The innermost line of the user's own code, with all the library code that it calls."""

    # Absolute, since a script may change its working folder.
    file: str
    line: int
    function: str
    share: float


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """Of one process."""

    steps: int
    step_seconds: float
    shares: Shares
    # Phases that a compiler has merged, so that their time cannot be told apart.
    fused: tuple[str, ...] = ()
    # Largest first.
    operators: tuple[Operator, ...] = ()
    lines: tuple[Line, ...] = ()
    notes: tuple[str, ...] = ()
