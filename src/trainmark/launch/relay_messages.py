"""What passes between the controller, the relay that runs a user's command, and its ranks."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from trainmark.backends.hooks import Training
from trainmark.schema.record import Environment
from trainmark.schema.wire import Payload
from trainmark.worker.protocol import Identity, Trained

# Names the folder that holds the settings and the socket. sitecustomize.py spells it out too.
HOOKS_VARIABLE = "TRAINMARK_HOOKS"
_SETTINGS = "settings.json"


@dataclass(frozen=True)
class HookSettings:
    step_function: str | None = None
    samples_per_step: int | None = None
    # Filled in by the relay.
    socket: str = ""


def write_settings(folder: Path, settings: HookSettings) -> None:
    (folder / _SETTINGS).write_text(json.dumps(asdict(settings)))


def read_settings(folder: str) -> HookSettings:
    return HookSettings(**json.loads(Path(folder, _SETTINGS).read_text()))


@dataclass(frozen=True)
class Launch:
    words: tuple[str, ...]
    settings: HookSettings


@dataclass(frozen=True)
class Forward:
    """To or from one process that trains. They are numbered as they arrive."""

    process: int
    payload: Payload


@dataclass(frozen=True)
class Freeze:
    frozen: bool


@dataclass(frozen=True)
class Left:
    """A process that trained has ended."""

    process: int


@dataclass(frozen=True)
class Ended:
    """The command has, or else it was given up because no hooks reach its Python."""

    # A negative one is a signal.
    code: int | None
    # Whether any Python took the hooks, and whether any was too old to.
    hooked: bool
    too_old: bool


@dataclass(frozen=True, kw_only=True)
class Arrived:
    """A rank's first words, after its first update."""

    training: Training
    environment: Environment
    identity: Identity
    # Its process group.
    group: int
    # On this host, where its launcher says.
    local_ranks: int | None
    first: Trained


@dataclass(frozen=True)
class Leaving:
    """A rank's last words, if it exits by itself."""

    steps: int
    crashed: bool


RelayOrder = Launch | Forward | Freeze
RelayNews = Forward | Left | Ended
