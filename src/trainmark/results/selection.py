"""The stored results that a label, some frameworks or a number of runs choose."""

import gc
from collections.abc import Callable
from dataclasses import dataclass

from trainmark.errors import unknown_name
from trainmark.results.compare import last_runs
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import all_without_secrets
from trainmark.results.store import Store
from trainmark.schema.redaction import redacted


@dataclass(frozen=True, kw_only=True)
class Selection:
    label: str | None = None
    frameworks: frozenset[str] = frozenset()
    # Names that are no mistake in `frameworks`, even if no result has them.
    known_frameworks: tuple[str, ...] = ()
    # The latest so many runs, of those that the rest choose.
    last: int | None = None
    with_explained: bool = True


def select(store: Store, selection: Selection, warn: Callable[[str], None]) -> list[Result]:
    """Without their secrets, and the oldest run first."""
    # Records hold no cycles, and looking for some would double the time.
    gc.disable()
    try:
        results = assemble(all_without_secrets(store.read(warn)))
    finally:
        gc.freeze()
        gc.enable()
    results = [each for each in results if redacted(selection.label) in (None, each.label)]
    results = [each for each in results if selection.with_explained or not each.explanation]
    known = dict.fromkeys([*selection.known_frameworks, *(each.case.framework for each in results)])
    for name in selection.frameworks - known.keys():
        raise unknown_name("--framework", name, known)
    wanted = selection.frameworks
    results = [each for each in results if not wanted or each.case.framework in wanted]
    return last_runs(results, selection.last) if selection.last else results
