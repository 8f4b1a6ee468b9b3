"""The Python functions: the same work and records as the commands of the same names."""

import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from trainmark.errors import unknown_name
from trainmark.experiments.sweep import run_suite
from trainmark.experiments.verify import Verification, verify_models
from trainmark.measuring.progress import Observer
from trainmark.options.commands import shared_options
from trainmark.options.declarations import DEFAULT_FOLDER
from trainmark.options.parsing import parse_options
from trainmark.planning.suites.catalog import find_suite
from trainmark.results.result import Result, assemble
from trainmark.results.score import Score, latest_scoring
from trainmark.results.store import Store

__all__ = ["Result", "Results", "Score", "Verification", "load", "run", "verify"]

_Names = str | Sequence[str]
_Path = str | os.PathLike[str]


class Results(list[Result]):
    """A list, which also has the score of its latest run of the suite `standard`."""

    @property
    def score(self) -> Score | None:
        return latest_scoring(self).score

    @property
    def score_reason(self) -> str | None:
        """Why that run has no score."""
        return latest_scoring(self).reason


class _Warner(Observer):
    def on_notice(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


def run(models: _Names | _Path | None = None, **options: Any) -> Results:
    """Measure and store models, or a suite. Options are the command's flags, with underscores.

    `command=["python", "train.py"]` measures that command, in place of a model.

    A case that fails is returned with its status and reason. Bad input raises `InputError`.
    On Ctrl-C, finished repeats are already stored, and `KeyboardInterrupt` is raised.
    Under a launcher, ranks other than 0 return an empty list.
    """
    outcome = run_suite(find_suite({"models": models, **options}), _Warner())
    if outcome and outcome.interrupted:
        raise KeyboardInterrupt
    return Results(outcome.results if outcome else [])


def verify(models: _Names | None = None, **options: Any) -> list[Verification]:
    """Check that each framework does the same work, for these models or all of them."""
    taken = sorted(shared_options("verify").keys() - {"models"})
    for name in options:
        if name not in taken:
            raise unknown_name("option", name, taken)
    return verify_models(parse_options({"models": models, **options}), _Warner()) or []


def load(results: _Path = DEFAULT_FOLDER) -> Results:
    """Every stored result, oldest run first. A damaged record is skipped with a warning."""
    return Results(assemble(Store(results).read(_Warner().on_notice)))


def _spell_out_keywords(function: Callable[..., object]) -> None:
    """For `help()`, and for a notebook's completion."""
    signature = inspect.signature(function)
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name, option in shared_options(function.__name__).items()
        if option.trailing or not option.positional
    ]
    parameters = [signature.parameters["models"], *keywords]
    vars(function)["__signature__"] = signature.replace(parameters=parameters)


_spell_out_keywords(run)
_spell_out_keywords(verify)
