"""What a controller and a host's agent say to each other, as JSON lines over any byte stream."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trainmark.launch.host_info import HostInfo
from trainmark.schema.wire import Payload

BOOT_SCRIPT = Path(__file__).parent.parent / "boot.py"
# Names a folder that a worker may make, and that its agent removes.
SCRATCH_VARIABLE = "TRAINMARK_SCRATCH"
# Once pings have begun, either side gives the other up after this long without a sign.
LEASE_SECONDS = 6


@dataclass(frozen=True)
class Program:
    python: str
    # These replace the host's variables; the defaults only fill gaps.
    variables: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    # The working folder, where the host has it.
    folder: str | None = None
    role: Literal["worker", "sampler", "relay"] = "worker"
    # Resident bytes, past which it is ended as out of memory.
    memory_cap: int | None = None


@dataclass(frozen=True)
class DescribeHost:
    """Answered by a `HostInfo`."""

    resolve_name: bool


@dataclass(frozen=True)
class Ping:
    """Echoed. A link that has gone dead closes no stream, so only silence shows it."""


@dataclass(frozen=True)
class Dismiss:
    """The run is over, as opposed to cut off."""


@dataclass(frozen=True)
class Show:
    """For the stdout of the launcher's task that this agent serves."""

    text: str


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
class DumpStacks:
    """Answered by `StacksDumped`. A worker that can still run also prints its stacks."""

    worker: int


@dataclass(frozen=True)
class Stop:
    worker: int
    kill: bool


@dataclass(frozen=True)
class Replied:
    worker: int
    payload: Payload


@dataclass(frozen=True)
class Printed:
    """One line or more, without the last newline."""

    worker: int
    text: str


@dataclass(frozen=True)
class OutputCapped:
    """From now on its output is dropped, but for the end."""

    worker: int


@dataclass(frozen=True)
class StacksDumped:
    worker: int
    frozen: bool


@dataclass(frozen=True)
class Exited:
    """Always a worker's last event. A negative code is a signal."""

    worker: int
    code: int
    killed_for_memory: bool = False


Order = DescribeHost | Ping | Dismiss | Show | Start | Deliver | Suspend | DumpStacks | Stop
Event = Replied | Printed | OutputCapped | StacksDumped | Exited
Answer = Event | HostInfo | Ping
