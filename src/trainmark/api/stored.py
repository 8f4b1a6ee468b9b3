"""The folder and the selection that a command's options choose."""

from collections.abc import Mapping
from typing import Any

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.errors import InputError
from trainmark.options.commands import Choosing, InFolder
from trainmark.options.declarations import DEFAULT_FOLDER
from trainmark.options.values import results_path
from trainmark.results.selection import Selection, label_advice
from trainmark.results.store import Store


def results_folder(own: InFolder, given: Mapping[str, Any]) -> str:
    if own.folder is not None and "results" in given:
        raise InputError("name the folder once: as DIR or with --results.")
    return own.folder or results_path("results", given.get("results", "")) or DEFAULT_FOLDER


def selection_of(own: Choosing, with_explained: bool = True) -> Selection:
    names = (name.lower() for name in own.framework)
    return Selection(
        label=own.label,
        frameworks=frozenset(ALIASES.get(name, name) for name in names),
        known_frameworks=tuple(FRAMEWORKS),
        last=own.last,
        with_explained=with_explained,
    )


def nothing_chosen(own: Choosing, folder: str) -> str:
    matching = "matching " if own.label is not None or own.framework else ""
    return f"No {matching}results in {folder}.{label_advice(Store(folder), own.label)}"
