"""Measure how fast a machine trains neural networks."""

# Workers import this package with only NumPy and a framework, so its names load on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainmark.errors import CaseError, InputError
from trainmark.version import VERSION as __version__

if TYPE_CHECKING:
    from trainmark import layers as layers
    from trainmark.api.ab import Races, ab
    from trainmark.api.compare import Comparisons, compare
    from trainmark.api.explain import Explanation, Explanations, explain
    from trainmark.api.health import Health, health
    from trainmark.api.load import Results, load
    from trainmark.api.report import report
    from trainmark.api.run import run
    from trainmark.api.tune import Tunings, tune
    from trainmark.api.verify import Verifications, verify
    from trainmark.experiments.tune import Tuning
    from trainmark.experiments.verify import Verification
    from trainmark.results.result import Result
    from trainmark.results.score import Score
    from trainmark.results.verdicts import Comparison

__all__ = [
    "CaseError",
    "Comparison",
    "Comparisons",
    "Explanation",
    "Explanations",
    "Health",
    "InputError",
    "Races",
    "Result",
    "Results",
    "Score",
    "Tuning",
    "Tunings",
    "Verification",
    "Verifications",
    "__version__",
    "ab",
    "compare",
    "explain",
    "health",
    "load",
    "report",
    "run",
    "tune",
    "verify",
]

# No module of this package may have one of these names: importing it would replace the function.
_MODULES = {
    "api.ab": ("Races", "ab"),
    "api.compare": ("Comparisons", "compare"),
    "api.explain": ("Explanation", "Explanations", "explain"),
    "api.health": ("Health", "health"),
    "api.load": ("Results", "load"),
    "api.report": ("report",),
    "api.run": ("run",),
    "api.tune": ("Tunings", "tune"),
    "api.verify": ("Verifications", "verify"),
    "experiments.tune": ("Tuning",),
    "experiments.verify": ("Verification",),
    "results.result": ("Result",),
    "results.score": ("Score",),
    "results.verdicts": ("Comparison",),
}


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("trainmark.layers")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"trainmark.{module}"), name)
    raise AttributeError(f"module 'trainmark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "layers"]
