"""`trainmark.health`."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from rich.console import Console

from trainmark.api.keyword_types import HealthKeywords
from trainmark.api.keywords import AnyPath, Model, read_keywords, with_flags_as_keywords
from trainmark.api.progress import watching
from trainmark.api.shown import Shown
from trainmark.experiments.health import HealthLimits, check_health
from trainmark.launch.launchers import find_launch
from trainmark.measuring.progress import Observer
from trainmark.options.commands import HealthOptions
from trainmark.options.parsing import parse_options
from trainmark.reporting.health import print_health
from trainmark.results.health import Health as Findings
from trainmark.results.selection import Selection, select
from trainmark.results.store import Store


class Health(Shown, Findings):
    """The fields of `trainmark health --json`. `verdict` is "passed", "partial" or "failed"."""

    def print_to(self, console: Console) -> None:
        print_health(console, self)


@with_flags_as_keywords
def health(
    models: Model | None = None,
    *,
    baseline: AnyPath | None = None,
    duration: float | str | None = None,
    threshold: float | str | None = None,
    **options: Unpack[HealthKeywords],
) -> Health | None:
    """Check each device and link, and store a verdict.

    A sick device raises nothing: it is among the `problems`. Bad input raises `InputError`.
    Under a launcher, ranks other than 0 return None.
    """
    limits = {"baseline": baseline, "duration": duration, "threshold": threshold}
    own, given = read_keywords("health", {"models": models, **limits, **options})
    with watching() as observer:
        return perform(own, given, observer)


def perform(own: HealthOptions, given: Mapping[str, Any], observer: Observer) -> Health | None:
    baseline = None
    if own.baseline is not None:
        baseline = select(Store(own.baseline), Selection(), observer.on_notice)
    limits = HealthLimits(own.threshold, own.duration, baseline)
    found = check_health(parse_options(given), find_launch(os.environ), limits, observer)
    return Health(**vars(found)) if found else None
