"""`trainmark.load`, and the list that it and `trainmark.run` return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainmark.api.keywords import AnyPath, read_keywords
from trainmark.api.notices import warn
from trainmark.api.shown import NO_FORMULAS, ShownList
from trainmark.api.stored import nothing_chosen, results_folder, selection_of
from trainmark.options.declarations import DEFAULT_FOLDER
from trainmark.reporting.frame import as_frame
from trainmark.results.changes import Change
from trainmark.results.document import results_document
from trainmark.results.health_verdict import StoredVerdict, stored_verdicts
from trainmark.results.overview import Overview
from trainmark.results.result import Result, assemble
from trainmark.results.score import Score, latest_scoring
from trainmark.results.selection import select
from trainmark.results.store import Store
from trainmark.results.summary import summarise

if TYPE_CHECKING:
    import pandas
    from rich.console import Console


class Results(ShownList[Result]):
    """A list of `Result`, which a notebook shows as a table."""

    @property
    def score(self) -> Score | None:
        """Of its latest run of the suite `standard`."""
        return latest_scoring(self).score

    @property
    def score_reason(self) -> str | None:
        """Why that run has no score."""
        return latest_scoring(self).reason

    @property
    def health(self) -> list[StoredVerdict]:
        """The verdicts of its runs of `health`, oldest first."""
        return stored_verdicts(self)

    @property
    def changes(self) -> list[Change]:
        """The lasting changes in its cases' histories, the most important first."""
        return Overview([summarise(each) for each in self if each.records]).changes

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each result, with the columns of `trainmark export --format csv`."""
        return as_frame(self)

    def __add__(self, other: list[Result]) -> "Results":  # type: ignore[override]
        return Results(super().__add__(other))

    def _document(self) -> dict[str, Any]:
        return results_document(self)

    def print_to(self, console: "Console") -> None:
        from trainmark.reporting.notebook_table import print_text_table

        print_text_table(console, self)

    def _repr_html_(self) -> str:
        from trainmark.reporting.notebook_table import html_table

        return f'<div class="{NO_FORMULAS}" style="overflow-x: auto">{html_table(self)}</div>'


def load(
    results: AnyPath = DEFAULT_FOLDER,
    *,
    label: str | None = None,
    framework: str | Sequence[str] | None = None,
    last: int | None = None,
) -> Results:
    """The stored results of a folder, oldest run first.

    `label` and `framework` keep only those results, and `last` only the last so many runs.
    A damaged record is skipped with a warning.
    """
    keywords = {"results": results, "label": label, "framework": framework, "last": last}
    own, given = read_keywords("show", keywords)
    store = Store(results_folder(own, given))
    if label is None and not own.framework and last is None:
        # Exactly as stored, even a record from before secrets were filtered.
        return Results(assemble(store.read(warn)))
    if not (found := select(store, selection_of(own), warn)):
        warn(nothing_chosen(own, str(store.folder)))
    return Results(found)
