"""How a command's work ended."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Ending(Generic[T]):
    # After Ctrl-C, what had been found by then.
    found: T
    interrupted: bool = False
    # Whether every record was stored, and sent if that was asked for.
    delivered: bool = True

    def unless_interrupted(self) -> T:
        if self.interrupted:
            raise KeyboardInterrupt
        return self.found
