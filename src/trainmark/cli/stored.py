"""The stored results that a command's options choose."""

import gc
from collections.abc import Mapping
from typing import Any

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.cli.output import tell
from trainmark.errors import InputError, unknown_name
from trainmark.options.commands import (
    Choosing,
    InFolder,
)
from trainmark.options.declarations import DEFAULT_FOLDER
from trainmark.options.values import list_items
from trainmark.results.compare import last_runs
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import all_without_secrets
from trainmark.results.store import Store
from trainmark.schema.redaction import redacted


def results_folder(own: InFolder, given: Mapping[str, Any]) -> str:
    if own.folder is not None and "results" in given:
        raise InputError("name the folder once: as DIR or with --results.")
    return str(own.folder or given.get("results") or DEFAULT_FOLDER)


def read_results(store: Store, label: str | None = None) -> list[Result]:
    # Records hold no cycles, and looking for some would double the time.
    gc.disable()
    try:
        records = store.read(lambda message: tell(f"warning: {message}"))
        results = assemble(all_without_secrets(records))
        return [result for result in results if redacted(label) in (None, result.label)]
    finally:
        gc.freeze()
        gc.enable()


def chosen_results(own: Choosing, folder: str, with_explained: bool = True) -> list[Result]:
    results = read_results(Store(folder), own.label)
    results = [result for result in results if with_explained or not result.explanation]
    wanted = {ALIASES.get(name.lower(), name.lower()) for name in list_items(own.framework)}
    known = dict.fromkeys([*FRAMEWORKS, *(result.case.framework for result in results)])
    for name in wanted - known.keys():
        raise unknown_name("--framework", name, known)
    results = [result for result in results if not wanted or result.case.framework in wanted]
    return last_runs(results, own.last) if own.last else results


def nothing_chosen(own: Choosing, folder: str) -> str:
    matching = "matching " if own.label is not None or own.framework else ""
    return f"No {matching}results in {folder}."
