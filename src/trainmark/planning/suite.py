"""All that one run is to measure, from whichever front end."""

import os
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace

from trainmark.launch.launchers import Launch, find_launch
from trainmark.models.model import Recipe
from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.functions.given import named_apart
from trainmark.schema.case import Case
from trainmark.schema.record import Record

TIMED_SECONDS = 3.0


@dataclass(frozen=True)
class PluginCase:
    """A case of a tool that is none of the frameworks."""

    case: Case
    recipe: Recipe
    # From a blank record to a finished one; raises `CaseError`. None if nothing can run it.
    measure: Callable[[Record], Record] | None
    refusal: str | None = None


@dataclass(frozen=True)
class Entry:
    sweep: Options | PluginCase
    # Starts a message about it: a file, with the line.
    origin: str | None = None


@dataclass(frozen=True, kw_only=True)
class Suite:
    # Those that hold for the whole run: hosts, results, label and the like.
    options: Options
    entries: tuple[Entry, ...]
    # Each drops the cases in which every named option has one of its values.
    exclusions: tuple[Mapping[str, Container[object]], ...] = ()
    # The options that its file sets.
    keys: frozenset[str] = frozenset()
    launch: Launch | None = field(default_factory=lambda: find_launch(os.environ))
    timed_seconds: float = TIMED_SECONDS
    notices: tuple[str, ...] = ()
    # Why none of its cases may take turns.
    apart: str | None = None

    def excludes(self, case: Case) -> bool:
        return any(
            all(OPTIONS[name].value_in(case) in values for name, values in exclusion.items())
            for exclusion in self.exclusions
        )

    def named_apart_from(self, other: "Suite") -> "Suite":
        """For a race between two different functions of one name."""

        def renamed(entry: Entry) -> Entry:
            if not isinstance(entry.sweep, Options):
                return entry
            models = tuple(named_apart(entry.sweep.models, other.options.models))
            return replace(entry, sweep=replace(entry.sweep, models=models))

        return replace(self, entries=tuple(map(renamed, self.entries)))


def single_sweep(options: Options) -> Suite:
    return Suite(options=options, entries=(Entry(options),))
