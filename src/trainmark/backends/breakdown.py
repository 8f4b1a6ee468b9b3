"""What a framework's `breakdown.py` must provide, as `PROFILER`, to say where a step's time goes.

Such a module may run inside a user's script, with only the standard library and the framework.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, Literal

# "compiled" is a call of compiled code, or a wait for it. Only a trace can say what it is doing.
Phase = Literal["input", "forward", "backward", "update", "communication", "other", "compiled"]
# The name of the annotation that opens a trace, and so ties its clock to ours.
MARK = "trainmark"


@dataclass(frozen=True)
class Rule:
    """A frame is in this phase if these patterns match its module, function and line of source."""

    phase: Phase
    module: str
    function: str = ".*"
    source: str = ""


@dataclass(frozen=True)
class Event:
    """In seconds from the mark. The events of one thread nest."""

    # None for what is no operator, such as a wrapper of some.
    name: str | None
    start: float
    end: float
    thread: object = 0
    phase: Phase | None = None
    # For a GPU's kernel whose name shows no phase: when the host asked for it.
    launched: float | None = None
    on_gpu: bool = False
    # The phases that a compiler has merged into it, if there are several.
    fused: tuple[Phase, ...] = ()


@dataclass
class Trace:
    events: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Profiler(ABC):
    rules: tuple[Rule, ...]

    @abstractmethod
    def saving(self, folder: Path) -> AbstractContextManager[Any]:
        """Leaves the framework's own trace of what it encloses in that folder."""

    @abstractmethod
    def tracing(self) -> AbstractContextManager[Trace]:
        """Makes the mark last of all as it is entered, and fills in the trace as it is left."""

    def uncompiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Safe to call from a signal, in the middle of code that is being compiled."""
        return function

    def loading(self, frame: FrameType) -> Callable[[], Iterator[object]] | None:
        """Given a frame of input that waits for other processes, their work, to be done here."""
        return None
