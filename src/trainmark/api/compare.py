"""`trainmark.compare`."""

from collections.abc import Callable, Iterable
from typing import Any, Never

from rich.console import Console

from trainmark.api.keywords import AnyPath, read_keywords, with_flags_as_keywords
from trainmark.api.notices import warn
from trainmark.api.shown import ShownList
from trainmark.errors import InputError
from trainmark.options.commands import CompareOptions
from trainmark.reporting.comparisons import comparisons_as_markdown, print_comparisons
from trainmark.results.compare import compare as compare_results
from trainmark.results.plain import plain
from trainmark.results.result import Result
from trainmark.results.score import ScoreComparison, compare_scores, latest_scoring
from trainmark.results.selection import Selection, label_advice, select
from trainmark.results.store import Store
from trainmark.results.verdicts import Comparison
from trainmark.schema.case import Case


class Comparisons(ShownList[Comparison]):
    """A list of `Comparison`, in which A is the base and B the new side."""

    def __init__(
        self,
        comparisons: Iterable[Comparison] = (),
        threshold: float = 0.05,
        score: ScoreComparison | None = None,
        added: Iterable[Case] = (),
    ) -> None:
        super().__init__(comparisons)
        # A fraction.
        self.threshold = threshold
        # None unless a side ran the suite `standard`.
        self.score = score
        # The new side's cases that the base lacks.
        self.added = list(added)

    def to_markdown(self) -> str:
        """What `--markdown` prints."""
        return comparisons_as_markdown(self, self.added, self.threshold, self.score)

    def _document(self) -> dict[str, Any]:
        return {"threshold": self.threshold, **super()._document(), "score": plain(self.score)}

    def print_to(self, console: Console) -> None:
        print_comparisons(console, self, self.added, self.threshold, self.score)


@with_flags_as_keywords
def compare(
    base: AnyPath,
    new: AnyPath,
    *,
    threshold: float | str | None = None,
    label: str | None = None,
    base_label: str | None = None,
    new_label: str | None = None,
    last: int | str | None = None,
    any_hardware: bool | None = None,
    **options: Never,
) -> Comparisons:
    """Judge the stored results in the folder `new` against those in `base`.

    `threshold=5` means 5%. A regression raises nothing: it has the verdict "slower".
    """
    labels = {"label": label, "base_label": base_label, "new_label": new_label}
    judging = {"threshold": threshold, "last": last, "any_hardware": any_hardware}
    own, _ = read_keywords("compare", {"base": base, "new": new, **labels, **judging, **options})
    return perform(own, warn)


def perform(own: CompareOptions, on_damage: Callable[[str], None]) -> Comparisons:
    def side(store: Store, label: str | None) -> list[Result]:
        label = own.label if label is None else label
        selection = Selection(label=label, last=own.last, with_explained=False)
        if not (results := select(store, selection, on_damage)):
            labelled = f" labelled {label!r}" * bool(label)
            raise InputError(
                f"{store.folder} has no results{labelled}.{label_advice(store, label)}"
            )
        return results

    folder = Store(own.new)
    base, new = side(Store(own.base), own.base_label), side(folder, own.new_label)
    found, added = compare_results(base, new, own.threshold, own.any_hardware, folder.unreadable)
    scores = compare_scores(latest_scoring(base), latest_scoring(new))
    return Comparisons(found, own.threshold, scores, added)
