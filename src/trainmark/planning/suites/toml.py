"""A suite file: defaults, matrices, extra cases and exclusions."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from trainmark.errors import InputError
from trainmark.options.declarations import OPTIONS, EntryRules, Options
from trainmark.options.overriding import overridden
from trainmark.options.parsing import checked_options
from trainmark.planning.plan import check_size, count_cases
from trainmark.planning.suite import Entry, Suite
from trainmark.planning.suites.toml_tables import Table, TableReader
from trainmark.schema.traits import Precision, precision_traits

_SETTLED_IN_PLANNING = {"devices": ("all", "the number"), "device": ("auto", "cpu or gpu")}


class _Combination:
    """One value of each of a table's options, and of the defaults that it inherits."""

    def __init__(self, table: Table, chosen: Mapping[str, Any]) -> None:
        self.table = table
        self.own = {name: value for name, value in chosen.items() if name in table.values}
        self.inherited = {name: value for name, value in chosen.items() if name not in self.own}
        self.values = overridden(self.inherited, self.own, lambda notice: None)


def read_suite(path: Path, overrides: Mapping[str, Any]) -> Suite:
    tables = list(TableReader(path, overrides.keys()).tables())
    defaults: dict[str, list[Any]] = {}
    for table in (each for each in tables if each.section == "defaults"):
        if twice := defaults.keys() & table.values.keys():
            raise InputError(f"{table.origin}: '{min(twice)}' is also set at the top of the file.")
        defaults |= table.values
    sweeps = [table for table in tables if table.section in ("matrix", "cases")]
    sweeps = sweeps or [Table("matrix", str(path), {})]
    varied = [
        {n: v for n, v in (defaults | t.values).items() if n not in overrides or n == "set"}
        for t in sweeps
    ]
    for table, choices in zip(sweeps, varied, strict=True):
        if "set" in defaults and "set" in table.values:
            choices["set"] = [defaults["set"][0] | table.values["set"][0]]
    check_size(sum(math.prod(map(len, each.values())) for each in varied), f"{path} makes at least")
    combinations = [
        _Combination(table, dict(zip(choices, chosen, strict=True)))
        for table, choices in zip(sweeps, varied, strict=True)
        for chosen in itertools.product(*choices.values())
    ]
    notices = _unused_defaults(combinations)
    entries = [_entry(each, overrides, notices) for each in combinations]
    exclusions = [_exclusion(table, notices) for table in tables if table.section == "exclude"]
    check_size(sum(count_cases(entry.sweep) for entry in entries), f"{path} makes")
    assert isinstance(entries[0].sweep, Options)
    return Suite(
        options=entries[0].sweep,
        entries=tuple(entries),
        exclusions=tuple(exclusions),
        keys=frozenset(name for each in varied for name in each),
        notices=tuple(dict.fromkeys(notices)),
    )


def _unused_defaults(combinations: Sequence[_Combination]) -> list[str]:
    """A default that gives way in one table is no loss while another table uses it."""
    used = {name for each in combinations for name in each.values if name in each.inherited}
    notices: list[str] = []
    for each in combinations:
        unused = {name: value for name, value in each.inherited.items() if name not in used}
        overridden(unused, each.own, _notifier(each.table, notices))
    return notices


def _notifier(table: Table, notices: list[str]) -> Callable[[str], None]:
    return lambda notice: notices.append(f"{table.origin}: {notice}")


def _entry(combination: _Combination, overrides: Mapping[str, Any], notices: list[str]) -> Entry:
    table = combination.table
    values = overridden(combination.values, overrides, _notifier(table, notices))
    try:
        if "models" not in values:
            raise InputError("no 'model' is named here, or in the defaults.")
        options = checked_options(values)
    except InputError as error:
        raise InputError(f"{table.origin}: {error}") from None
    rules = EntryRules(shares_sizes=not combination.own.keys() & {"image_size", "seq_len", "set"})
    return Entry(replace(options, rules=rules), table.origin)


def _exclusion(table: Table, notices: list[str]) -> dict[str, Any]:
    if not table.values:
        raise InputError(f"{table.origin}: an empty exclusion would drop every case.")
    exclusion = {
        name: values[0] if OPTIONS[name].sweeps or name == "set" else values
        for name, values in table.values.items()
    }
    notices += [
        f"{table.origin}: no case has {name} = '{word}'. To exclude any, write {advice}."
        for name, (word, advice) in _SETTLED_IN_PLANNING.items()
        if word in exclusion.get(name, ())
    ]
    if "loss_scale" in exclusion:
        # A case that scales no loss has the same empty field as a dynamic scale.
        precisions = exclusion.get("precision", get_args(Precision))
        exclusion["precision"] = [p for p in precisions if precision_traits(p).scales_loss]
    return exclusion
