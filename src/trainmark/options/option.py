"""What an option's declaration says. Flags, suite keys, keywords and labels all read it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from trainmark.options.values import Parser, list_of, switch
from trainmark.schema.case import Case

# In the order of the help and the manual.
Topic = Literal["work", "data", "timing", "place", "run"]

CASE_FIELDS = {each.name: each for each in fields(Case)}


@dataclass(frozen=True)
class Label:
    """A few words for an option's value in a case, or none. Those that differ name the cases."""

    text: Callable[[Case], str]
    # Whether a table's heading has it when all cases agree.
    in_heading: Callable[[Case], bool] | bool = True
    # Whether it is always part of the name under which a tracker keeps the case's history.
    in_history: bool = True
    # Its words in that name, which can never change, where people read others.
    history_text: Callable[[Case], str] | None = None

    def is_minor(self, case: Case) -> bool:
        return not (self.in_heading(case) if callable(self.in_heading) else self.in_heading)


def _as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_as_typed, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True, kw_only=True)
class Option:
    # The suite key and the Python keyword. The flag has dashes in place of underscores.
    name: str = ""
    # Of one item, if it sweeps.
    parser: Parser[Any]
    # The parser's inverse.
    to_text: Callable[[Any], str] = _as_typed
    metavar: str = ""
    help: str
    topic: Topic = "run"
    # As a user would type it. Or else `otherwise` says what happens without the option.
    default: str | None = None
    otherwise: str = ""
    # Makes its value where there is no default.
    unset: Callable[[], Any] = lambda: None
    # It takes a comma list, and the run is the product of such lists.
    sweeps: bool = False
    # Its flag may be given several times.
    repeatable: bool = False
    positional: bool = False
    # It is all the words after `--`.
    trailing: bool = False
    required: bool = False
    # Those that take it, beside `run` and `compat`.
    commands: str = "ab health tune verify"
    # Where a suite may set it: in any table, only at the top, or nowhere.
    in_suite: Literal["anywhere", "top", "never"] = "anywhere"
    suite_aliases: tuple[str, ...] = ()
    # In a suite, it counts from the suite's folder.
    is_path: bool = False
    # Its value in a case. The default is the field of its own name, if the case has one.
    read_case: Callable[[Case], Any] | None = None
    # The default is its name and value, for a case that does not have the field's default.
    label: Label | None = None
    # Whether the command that measures a case again has it. The default is: where it is needed.
    printed: Callable[[Case], bool] | bool | None = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def full_help(self) -> str:
        default = self.default or self.otherwise
        return f"{self.help} Default: {default}." if default else self.help

    @property
    def is_switch(self) -> bool:
        return self.parser is switch

    @property
    def in_case(self) -> bool:
        return bool(self.read_case) or self.name in CASE_FIELDS

    @functools.cached_property
    def default_value(self) -> Any:
        if self.default is not None:
            return self.parse(self.default)
        return False if self.is_switch else () if self.sweeps else self.unset()

    def parse(self, value: Any, called: str | None = None) -> Any:
        """`called` is its name in messages."""
        called = self.name.removesuffix("s") if self.positional else called or self.flag
        return (list_of(self.parser) if self.sweeps else self.parser)(called, value)

    def value_in(self, case: Case) -> Any:
        return self.read_case(case) if self.read_case else getattr(case, self.name)

    def is_default_in(self, case: Case) -> bool:
        value = self.value_in(case)
        if self.name in CASE_FIELDS:
            return value is None or value == CASE_FIELDS[self.name].default
        return bool(value == self.default_value)

    def plain_label(self, case: Case) -> str:
        value = "" if self.is_switch else f" {self.to_text(self.value_in(case))}"
        return "" if self.is_default_in(case) else self.name.replace("_", " ") + value


def option(parser: Parser[Any], metavar: str, help: str, **traits: Any) -> Any:
    """A dataclass's field, with its declaration."""
    declaration = Option(parser=parser, metavar=metavar, help=help, **traits)
    return field(
        default_factory=lambda: declaration.default_value, metadata={"option": declaration}
    )


def on_or_off(help: str, **traits: Any) -> Any:
    return option(switch, "", help, **traits)


@functools.cache
def declared(holder: type) -> Mapping[str, Option]:
    """The options of a dataclass, by name and in order."""
    return {
        each.name: replace(each.metadata["option"], name=each.name)
        for each in fields(holder)
        if each.metadata
    }
