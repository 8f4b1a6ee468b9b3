"""Measure how fast a machine trains neural networks."""

# Workers import this package with only NumPy and a framework, so its names load on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainmark.errors import InputError
from trainmark.version import VERSION as __version__

if TYPE_CHECKING:
    from trainmark.api.run import Result, Results, Score, Verification, load, run, verify

__all__ = [
    "InputError",
    "Result",
    "Results",
    "Score",
    "Verification",
    "__version__",
    "load",
    "run",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("trainmark.api.run"), name)
    raise AttributeError(f"module 'trainmark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
