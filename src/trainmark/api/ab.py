"""`trainmark.ab`."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from rich.console import Console

from trainmark.api.ending import Ending
from trainmark.api.keyword_types import AbKeywords
from trainmark.api.keywords import Models, SideOptions, read_keywords, with_flags_as_keywords
from trainmark.api.progress import watching
from trainmark.api.shown import ShownList
from trainmark.api.sides import side_options
from trainmark.errors import InputError
from trainmark.experiments.race import plan_races, race_suites
from trainmark.experiments.race_pair import RaceLimits
from trainmark.measuring.progress import Observer
from trainmark.options.commands import AbOptions
from trainmark.planning.suites.catalog import find_suite
from trainmark.reporting.comparisons import comparisons_as_markdown, print_race
from trainmark.reporting.races import print_planned_races
from trainmark.results.push import PushError
from trainmark.results.verdicts import Comparison


class Races(ShownList[Comparison]):
    """A list of `Comparison`, one for each case that was raced."""

    def __init__(self, races: Iterable[Comparison] = (), threshold: float = 0.05) -> None:
        super().__init__(races)
        # A fraction.
        self.threshold = threshold

    def to_markdown(self) -> str:
        """What `--markdown` prints."""
        return comparisons_as_markdown(self, (), self.threshold, observations="pairs")

    def _document(self) -> dict[str, Any]:
        return {"threshold": self.threshold, **super()._document()}

    def print_to(self, console: Console) -> None:
        if any(each.verdict == "planned" for each in self):
            print_planned_races(console, self)
            return
        for found in self:
            console.print()
            print_race(console, found, self.threshold)


@with_flags_as_keywords
def ab(
    models: Models | None = None,
    *,
    a: SideOptions | None = None,
    b: SideOptions | None = None,
    threshold: float | str | None = None,
    budget: float | str | None = None,
    **options: Unpack[AbKeywords],
) -> Races:
    """Race A against B in alternating turns, and store both.

    A side is the flag's text or a dictionary of keywords: `b="--precision bf16"` is the same as
    `b={"precision": "bf16"}`. `threshold=5` means 5%.

    A regression raises nothing: it has the verdict "slower". Bad input raises `InputError`.
    """
    keywords = {"models": models, "a": a, "b": b, "threshold": threshold, "budget": budget}
    own, given = read_keywords("ab", {**keywords, **options})
    with watching() as observer:
        return perform(own, given, observer).unless_interrupted()


def perform(own: AbOptions, given: Mapping[str, Any], observer: Observer) -> Ending[Races]:
    a, b = (find_suite(given, side) for side in side_options(own))
    if a.launch:
        raise InputError(f"ab cannot run under {a.launch.launcher}. Name hosts with --hosts.")
    races = Races(threshold=own.threshold)
    try:
        if a.options.dry_run:
            races.extend(plan_races(a, b, observer))
        else:
            races.extend(race_suites(a, b, RaceLimits(own.threshold, own.budget), observer))
    except KeyboardInterrupt:
        return Ending(races, interrupted=True)
    except PushError as error:
        observer.on_notice(f"{error}. The results are stored; `trainmark push` can send them.")
        return Ending(races, delivered=False)
    return Ending(races)
