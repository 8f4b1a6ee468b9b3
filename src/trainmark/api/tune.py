"""`trainmark.tune`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

from rich.console import Console

from trainmark.api.ending import Ending
from trainmark.api.keyword_types import TuneKeywords
from trainmark.api.keywords import Model, read_keywords, with_flags_as_keywords
from trainmark.api.progress import watching
from trainmark.api.shown import ShownList
from trainmark.errors import InputError
from trainmark.experiments.race_pair import RaceLimits
from trainmark.experiments.tune import Tuning, tune_model
from trainmark.experiments.tune_search import AXES
from trainmark.launch.launchers import find_launch
from trainmark.measuring.progress import Observer
from trainmark.models.sending.names import is_sent
from trainmark.options.commands import TuneOptions
from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.parsing import parse_options
from trainmark.options.printing import command_for, flags_beyond_case
from trainmark.reporting.tuning import print_tuning


class Tunings(ShownList[Tuning]):
    """A list of `Tuning`, one for each framework."""

    def __init__(self, tunings: Iterable[Tuning] = (), threshold: float = 0.05) -> None:
        super().__init__(tunings)
        # A fraction.
        self.threshold = threshold

    def print_to(self, console: Console) -> None:
        for tuning in self:
            console.print()
            print_tuning(console, tuning, tuning.command, self.threshold)


@with_flags_as_keywords
def tune(
    model: Model,
    *,
    threshold: float | str | None = None,
    budget: float | str | None = None,
    **options: Unpack[TuneKeywords],
) -> Tunings:
    """Find a model's fastest settings in each framework, and the largest batch that fits.

    A framework in which nothing trained is returned with its status and reason.
    Bad input raises `InputError`.
    """
    keywords = {"model": model, "threshold": threshold, "budget": budget}
    own, given = read_keywords("tune", {**keywords, **options})
    with watching() as observer:
        return perform(own, given, observer).unless_interrupted()


def perform(own: TuneOptions, given: Mapping[str, Any], observer: Observer) -> Ending[Tunings]:
    options = tune_options(own, given)
    if launch := find_launch(os.environ):
        raise InputError(f"tune cannot run under {launch.launcher}: it tunes one host.")
    chosen = {axis: getattr(options, axis) for axis in AXES if axis in given}
    tunings = Tunings(threshold=own.threshold)
    try:
        for found in tune_model(options, chosen, RaceLimits(own.threshold, own.budget), observer):
            tunings.append(_with_command(found, options))
    except KeyboardInterrupt:
        return Ending(tunings, interrupted=True)
    return Ending(tunings)


def tune_options(own: TuneOptions, given: Mapping[str, Any]) -> Options:
    options = parse_options({"models": own.model, **given})
    for name, option in OPTIONS.items():
        if option.sweeps and name not in (*AXES, "framework") and getattr(options, name)[1:]:
            what = "model" if option.positional else f"value of {option.flag}"
            raise InputError(f"tune takes one {what}.")
    return options


def _with_command(found: Tuning, options: Options) -> Tuning:
    # No command can name a function that is only in memory.
    if found.status != "ok" or is_sent(found.case.model):
        return found
    return replace(found, command=command_for(found.case, flags_beyond_case(options, found.case)))
