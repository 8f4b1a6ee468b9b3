"""What passes between the controller, the relay that runs a user's command, and its ranks."""

from dataclasses import dataclass

from trainmark.backends.hooks import Training
from trainmark.launch.hook_settings import HookSettings
from trainmark.schema.record import Environment
from trainmark.schema.wire import Payload
from trainmark.worker.protocol import Failure, Identity, Trained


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
    # The exception that nothing caught.
    error: str | None


# Beside a worker's replies.
RankNews = Arrived | Leaving | Failure
RelayOrder = Launch | Forward | Freeze
RelayNews = Forward | Left | Ended
