"""What a controller and a host's agent say to each other, as JSON lines over any byte stream."""

from dataclasses import dataclass, field
from pathlib import Path

from trainmark.wire import Payload

BOOT_SCRIPT = Path(__file__).parent.parent / "boot.py"


@dataclass(frozen=True)
class Program:
    python: str
    # These replace the host's variables; the defaults only fill gaps.
    variables: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Start:
    worker: int
    program: Program


@dataclass(frozen=True)
class Deliver:
    worker: int
    payload: Payload


@dataclass(frozen=True)
class Suspend:
    """Keep a worker off the CPU between its turns, or let it run again."""

    worker: int
    suspended: bool


@dataclass(frozen=True)
class Stop:
    worker: int
    kill: bool


@dataclass(frozen=True)
class Said:
    worker: int
    payload: Payload


@dataclass(frozen=True)
class Printed:
    worker: int
    text: str


@dataclass(frozen=True)
class Exited:
    """Always a worker's last event. A negative code is a signal."""

    worker: int
    code: int
    killed_for_memory: bool = False


Order = Start | Deliver | Suspend | Stop
Event = Said | Printed | Exited
