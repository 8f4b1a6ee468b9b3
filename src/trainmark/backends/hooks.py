"""What a framework's `hooks.py` must provide, to count the steps of a user's unchanged script.

Such a module runs inside the script's own process, with nothing but the standard library and the
framework. Its `install(listener)` is called just after the framework has been imported.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, Protocol, TypeVar

from trainmark.schema.record import Setting

T = TypeVar("T")

Aside = Literal["evaluation", "checkpoint"]


@dataclass(frozen=True)
class Interlude:
    """Time between steps that is not training, on the listener's clock."""

    kind: Aside
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Counted:
    """Of this process alone, since the last count."""

    # None where they cannot be told, and then `reason` says why.
    samples: int | None
    reason: str | None = None
    tokens: int | None = None
    input_wait_seconds: float | None = None
    # A count that rises whenever the step is traced or compiled.
    compilations: int = 0
    # Those that were found afterwards, and so were not announced to the listener.
    interludes: tuple[Interlude, ...] = ()
    # Of passes that were timed as training, although they may be evaluation.
    seconds_in_doubt: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the script turned out to be doing, once it has made a step. None is unknown."""

    framework: str
    versions: dict[str, str]
    # The names of those that it can use, and the indices of those that it does. Empty on a CPU.
    gpus: tuple[str, ...] = ()
    device_ids: tuple[int, ...] = ()
    rank: int = 0
    ranks: int = 1
    parameters: int | None = None
    # The most batches that its loaders hold ready.
    prefetched: int = 0
    # Such as threads, compute_dtype, compiler, optimizer and loader_workers.
    settings: dict[str, Setting] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class Counter(ABC):
    """One framework's view of the script. It is asked only at the edges of windows."""

    @abstractmethod
    def wait(self) -> None:
        """Return once the device has finished all that was issued."""

    @abstractmethod
    def count(self) -> Counted: ...

    @abstractmethod
    def describe(self) -> Training: ...

    def mute(self, muted: bool) -> None:  # noqa: B027
        """At each end of an interlude, in which nothing is to be counted."""

    def check(self) -> None:  # noqa: B027
        """After the timing: raises `CaseError` if that was no real training."""

    def peak_gpu_bytes(self) -> int | None:
        return None

    def reset_peak_gpu_bytes(self) -> None:  # noqa: B027
        pass


class Listener(Protocol):
    def now(self) -> float: ...

    def guarded(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """An error in it never reaches the script, but leaves the window's samples uncounted."""

    def on_training(self, start: float | None = None) -> None:
        """The first step began then, or begins now. Later calls do nothing."""

    def on_update(self, counter: Counter, steps: int = 1) -> None:
        """That many updates have been issued. It blocks at a window's end, perhaps for ever."""

    def aside(self, counter: Counter, kind: Aside) -> AbstractContextManager[None]:
        """Keeps what it encloses out of the timing, unless another thread is making the steps."""

    def set_aside(self, counter: Counter, owner: object, name: str, kind: Aside) -> None:
        """Keeps the calls of that attribute out of the timing, if the owner has it."""

    def when_imported(self, module: str, then: Callable[[ModuleType], None]) -> None:
        """At once, if it has been."""
