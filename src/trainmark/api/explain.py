"""`trainmark.explain`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from rich.console import Console

from trainmark.api.ending import Ending
from trainmark.api.keyword_types import ExplainKeywords
from trainmark.api.keywords import Models, SideOptions, read_keywords, with_flags_as_keywords
from trainmark.api.progress import watching
from trainmark.api.shown import ShownList
from trainmark.api.sides import side_options
from trainmark.errors import InputError, Status
from trainmark.experiments.explain import explain_difference, explain_suite
from trainmark.experiments.race_pair import RaceLimits
from trainmark.measuring.progress import Observer
from trainmark.options.commands import ExplainOptions
from trainmark.planning.suites.catalog import find_suite
from trainmark.reporting.accounts import print_account
from trainmark.reporting.explanation import accounts_of
from trainmark.results.explanation import RESULT_FIELDS, explanation_row
from trainmark.results.result import Result, Throughput
from trainmark.schema.breakdown import Operator, Shares
from trainmark.schema.case import Case
from trainmark.schema.explanation import Advice, Difference, SlowRank, SourceLine


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Of one case. Unless `status` is "ok", it has a `reason` and no `shares`."""

    case: Case
    status: Status
    reason: str | None
    throughput: Throughput | None
    step_seconds: float | None
    warnings: tuple[str, ...]
    run_id: str | None
    steps: int | None = None
    shares: Shares | None = None
    fused: tuple[str, ...] = ()
    operators: tuple[Operator, ...] = ()
    lines: tuple[SourceLine, ...] = ()
    slow_rank: SlowRank | None = None
    advice: tuple[Advice, ...] = ()
    difference: Difference | None = None
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    # All that was measured, as `run` would give it.
    result: Result = field(repr=False)

    @classmethod
    def of(cls, result: Result) -> "Explanation":
        found = vars(result.explanation) if result.explanation else {}
        return cls(result=result, **{name: vars(result)[name] for name in RESULT_FIELDS}, **found)

    def to_dict(self) -> dict[str, Any]:
        return explanation_row(self.result)


class Explanations(ShownList[Explanation]):
    """A list of `Explanation`, one for each case."""

    def print_to(self, console: Console) -> None:
        for account in accounts_of([each.result for each in self]):
            console.print()
            print_account(console, account)


@with_flags_as_keywords
def explain(
    models: Models | None = None,
    *,
    a: SideOptions | None = None,
    b: SideOptions | None = None,
    threshold: float | str | None = None,
    budget: float | str | None = None,
    **options: Unpack[ExplainKeywords],
) -> Explanations:
    """Say where a step's time goes, and race the changes that might shorten it.

    `command=["python", "train.py"]` explains that command, in place of a model. With `a` and `b`,
    given as for `ab`, it says what accounts for their difference.

    A case that fails is returned with its status and reason. Bad input raises `InputError`.
    """
    keywords = {"models": models, "a": a, "b": b, "threshold": threshold, "budget": budget}
    own, given = read_keywords("explain", {**keywords, **options})
    with watching() as observer:
        return perform(own, given, observer).unless_interrupted()


def perform(
    own: ExplainOptions, given: Mapping[str, Any], observer: Observer
) -> Ending[Explanations]:
    has_sides = own.a is not None or own.b is not None
    sides = side_options(own, "explain") if has_sides else [{}]
    if not all({"models", "command"} & {*given, *side} for side in sides):
        raise InputError("name what to explain: a model, FILE.py:FUNCTION, or -- python train.py.")
    suites = [find_suite(given, side) for side in sides]
    if launch := suites[0].launch:
        raise InputError(f"explain cannot run under {launch.launcher}. Name hosts with --hosts.")
    limits = RaceLimits(own.threshold, own.budget)
    if has_sides:
        found = explain_difference(suites[0], suites[1], limits, observer)
    else:
        found = explain_suite(suites[0], limits, observer)
    explanations = Explanations(map(Explanation.of, found.results))
    return Ending(explanations, found.interrupted, found.all_saved)
