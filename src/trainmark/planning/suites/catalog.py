"""Which suite the arguments of `run` mean."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.errors import InputError, unknown_name
from trainmark.models.catalog import MODELS
from trainmark.models.own import is_own
from trainmark.options.declarations import parse_options, parse_values
from trainmark.options.values import list_items
from trainmark.planning.suite import Suite, single_sweep
from trainmark.planning.suites.dlbench import dlbench_suite
from trainmark.planning.suites.dlbench_config import read_config
from trainmark.planning.suites.toml import read_suite

_BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
_TOUR_TIMED_SECONDS = 1.5


def built_in_suites() -> dict[str, str]:
    """Each one's description, by its name."""
    return {
        name: tomllib.loads(file.read_text())["description"] for name, file in _BUILT_IN.items()
    }


def find_suite(given: Mapping[str, Any]) -> Suite:
    """The options that are given replace those of a suite."""
    subject = given.get("models")
    subject = subject[0] if isinstance(subject, list | tuple) and len(subject) == 1 else subject
    # A file's name may hold a comma.
    names = (
        [str(subject)]
        if _is_file(str(subject))
        else list_items("tour" if subject is None else subject)
    )
    suites = [name for name in names if name.lower() in _BUILT_IN or _is_file(name)]
    for name in set(names) - set(suites):
        if not (is_own(name) or name.endswith(".py") or name.lower() in MODELS):
            raise unknown_name("model", name, [*MODELS, *_BUILT_IN])
    if not suites:
        return single_sweep(parse_options(given))
    if names[1:]:
        raise InputError(f"{suites[0]} is a suite, so it must be given alone.")
    overrides = parse_values({**given, "models": None})
    path = _BUILT_IN.get(suites[0].lower()) or Path(suites[0]).expanduser()
    if path.suffix.lower() == ".config":
        return dlbench_suite(read_config(path), overrides)
    suite = read_suite(path, overrides)
    return replace(suite, timed_seconds=_TOUR_TIMED_SECONDS) if path == _BUILT_IN["tour"] else suite


def _is_file(name: str) -> bool:
    return name.lower().endswith((".toml", ".config"))
