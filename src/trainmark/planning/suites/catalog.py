"""Which suite the arguments of `run` mean."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.errors import InputError, unknown_name
from trainmark.models.catalog import MODELS
from trainmark.models.own import is_own
from trainmark.options.declarations import Options
from trainmark.options.for_commands import check_subject, names_given
from trainmark.options.functions.given import with_functions_captured
from trainmark.options.overriding import overridden
from trainmark.options.parsing import checked_options, parse_values
from trainmark.options.values import list_items
from trainmark.planning.suite import Entry, Suite, single_sweep
from trainmark.planning.suites import standard
from trainmark.planning.suites.dlbench import dlbench_suite
from trainmark.planning.suites.dlbench_config import read_config
from trainmark.planning.suites.toml import read_suite

_BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
_TOUR_TIMED_SECONDS = 1.2


def built_in_suites() -> dict[str, str]:
    """Each one's description, by its name."""
    return {
        name: tomllib.loads(file.read_text())["description"] for name, file in _BUILT_IN.items()
    }


def find_suite(given: Mapping[str, Any], stronger: Mapping[str, Any] | None = None) -> Suite:
    """The options that are given replace those of a suite, and the stronger ones replace both."""
    stronger = stronger or {}
    stated = (with_functions_captured(each.get("models")) for each in (stronger, given))
    subject = next(stated) or next(stated)
    is_command = any(each.get("command") is not None for each in (given, stronger))
    path, notices = None if is_command else suite_path(subject), list[str]()
    if is_command and subject is not None:
        check_subject({"models", "command"})
    layers = ({**each, "models": None if path else subject} for each in (given, stronger))
    weaker, strongest = map(parse_values, layers)
    values = overridden(weaker, strongest, notices.append)
    check_subject(names_given(weaker, strongest))
    if not path:
        suite = single_sweep(checked_options(values))
        if is_command and suite.launch:
            raise InputError(
                f"{suite.launch.launcher} has started {suite.launch.tasks} copies of trainmark, "
                "and each would run the command. Start one, and put the launcher in the command: "
                "trainmark run -- torchrun --nproc-per-node 2 train.py."
            )
    elif path.suffix.lower() == ".config":
        suite = dlbench_suite(read_config(path), values)
    elif path == _BUILT_IN[standard.NAME]:
        suite = standard.standard_suite(path, values)
    else:
        suite = read_suite(path, values)
    if path == _BUILT_IN["llm"]:
        suite = replace(suite, entries=tuple(map(_skipping_what_is_lacking, suite.entries)))
    seconds = _TOUR_TIMED_SECONDS if path == _BUILT_IN["tour"] else suite.timed_seconds
    return replace(suite, timed_seconds=seconds, notices=(*notices, *suite.notices))


def _skipping_what_is_lacking(entry: Entry) -> Entry:
    sweep = entry.sweep
    assert isinstance(sweep, Options)
    rules = replace(sweep.rules, skips_what_is_lacking=True)
    return replace(entry, sweep=replace(sweep, rules=rules))


def suite_path(subject: Any) -> Path | None:
    """None where the subject is models."""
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
    if suites and names[1:]:
        raise InputError(f"{suites[0]} is a suite, so it must be given alone.")
    return (_BUILT_IN.get(suites[0].lower()) or Path(suites[0]).expanduser()) if suites else None


def names_models(word: str) -> bool:
    """Whether it lists only models and suites. A quoted command may end as a file's name does."""

    def is_subject(name: str) -> bool:
        if name.lower() in MODELS or name.lower() in _BUILT_IN:
            return True
        file = name if _is_file(name) else name.rpartition(":")[0]
        is_path = len(name.split()) == 1 or os.path.isfile(os.path.expanduser(file))  # noqa: PTH111, PTH113
        return (_is_file(name) or is_own(name)) and is_path

    names = list_items(word)
    return (_is_file(word) and is_subject(word)) or (bool(names) and all(map(is_subject, names)))


def _is_file(name: str) -> bool:
    return name.lower().endswith((".toml", ".config"))
