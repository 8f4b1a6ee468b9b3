"""The names of cases."""

import functools
from collections.abc import Collection, Sequence

from trainmark.options.declarations import OPTIONS
from trainmark.options.option import Label, Option
from trainmark.schema.case import Case


def _plain_label(option: Option) -> Label:
    def text(case: Case) -> str:
        value = "" if option.is_switch else f" {option.to_text(option.value_in(case))}"
        return "" if option.is_default_in(case) else option.name.replace("_", " ") + value

    return Label(text)


_LABELS = {name: each.label or _plain_label(each) for name, each in OPTIONS.items() if each.in_case}
# Named only where they tell cases apart.
MINOR_FACETS = tuple(name for name, label in _LABELS.items() if not label.in_heading)


@functools.lru_cache(4096)
def facets(case: Case) -> dict[str, str]:
    """A few words for each way in which the cases of a sweep can differ, by its option."""
    return {name: label.text(case) for name, label in _LABELS.items()}


def varying_facets(cases: Sequence[Case]) -> list[str]:
    if len(cases) < 2:
        return []
    described = [facets(case) for case in cases]
    return [name for name in described[0] if len({each[name] for each in described}) > 1]


def case_name(case: Case, shown: Collection[str]) -> str:
    return " ".join([case.framework, *(w for n, w in facets(case).items() if n in shown and w)])


def full_names(cases: Sequence[Case]) -> list[str]:
    """As short as still tells them apart."""
    by_model: dict[str, list[Case]] = {}
    for case in cases:
        by_model.setdefault(case.model, []).append(case)
    varying = {model: varying_facets(alike) for model, alike in by_model.items()}
    return [f"{case.model} {case_name(case, varying[case.model])}" for case in cases]


def lasting_name(case: Case) -> str:
    """The same whatever stands beside it, for tools that keep a history by name."""
    shown = [name for name, label in _LABELS.items() if label.in_history]
    return f"{case.model} {case_name(case, shown)}"
