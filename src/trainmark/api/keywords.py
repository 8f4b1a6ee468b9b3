"""A command's flags as a function's keywords, made from the declarations of its options."""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar, get_args

from trainmark.errors import InputError, unknown_name
from trainmark.options.commands import options_of, split_given
from trainmark.options.declarations import Options
from trainmark.options.option import Option

F = TypeVar("F", bound=Callable[..., object])

AnyPath = str | os.PathLike[str]
# A name, FILE.py:FUNCTION, the function itself, or a suite's file.
Model = AnyPath | Callable[..., Any]
Models = Model | Sequence[Model]
# The text of `--a`, its words, or keywords.
SideOptions = str | Sequence[str] | Mapping[str, Any]

# The flags that choose what a command prints, and the method that gives the same.
_PRINTING = {"json": "to_dict", "markdown": "to_markdown"}
_TYPES_IN_OPTIONS = {each.name: each.type for each in fields(Options)}
_TYPES_BY_METAVAR: dict[str, Any] = {
    **dict.fromkeys(("DIR", "FILE", "PATH"), AnyPath),
    **dict.fromkeys(("SIZE", "FIRST-LAST"), str),
    "FRAMEWORK=PATH": Mapping[str, AnyPath] | str | Sequence[str],
    "NAME=VALUES": Mapping[str, Any] | str | Sequence[str],
    "[-- COMMAND...]": Sequence[AnyPath],
}


def keywords_of(command: str) -> dict[str, Option]:
    return {name: each for name, each in options_of(command).items() if name not in _PRINTING}


def read_keywords(command: str, keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """As `split_given`, for a function's arguments."""
    options = options_of(command)
    for name in keywords.keys() & options.keys() & _PRINTING.keys():
        raise InputError(
            f"trainmark.{command} prints nothing, so it takes no '{name}'. "
            f"Call {_PRINTING[name]}() on what it returns."
        )
    given = given_keywords(keywords, keywords_of(command))
    for name in (name for name, each in options.items() if each.required and name not in given):
        raise InputError(f"trainmark.{command} needs '{name}'. {options[name].help}")
    return split_given(command, given)


def given_keywords(keywords: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """`None` stands for a flag that was left out."""
    for name in keywords:
        if name not in known:
            raise unknown_name("option", name, known)
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in keywords.items()
        if value is not None
    }


def with_flags_as_keywords(function: F) -> F:
    """Spells out its `**options`, for `help()` and for a notebook's completion."""
    signature, options = inspect.signature(function), keywords_of(function.__name__)
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    others = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=keyword_type(option)
        )
        for name, option in options.items()
        if name not in signature.parameters
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *others])
    described = (
        textwrap.fill(
            f"{name}: {options[name].full_help}", 96, initial_indent="  ", subsequent_indent=" " * 6
        )
        for name in (each.name for each in (*named, *others))
    )
    # Python's -OO strips docstrings.
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Arguments:", *described])
    return function


def keyword_type(option: Option) -> Any:
    """Every option also takes its flag's text."""
    if option.is_switch:
        return bool | None
    if option.metavar in _TYPES_BY_METAVAR:
        return _TYPES_BY_METAVAR[option.metavar] | None
    kinds = _leaves(_TYPES_IN_OPTIONS[option.name])
    item: Any = int | str if int in kinds else float | str if float in kinds else str
    item = bool | str if "on" in kinds else item
    return item | Sequence[item] | None if option.sweeps or option.repeatable else item | None


def _leaves(kind: Any) -> list[Any]:
    return [leaf for each in get_args(kind) for leaf in _leaves(each)] or [kind]
