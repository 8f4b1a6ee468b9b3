"""A command's flags, made from the declarations of its options."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from trainmark.options.commands import options_of
from trainmark.options.option import Option


def parameters_of(command: str) -> list[Any]:
    """Values stay text here, so that every front end gets the same messages from the parsers."""

    def holder() -> None:
        pass

    parameters = list(map(_parameter, options_of(command).values()))
    vars(holder)["__signature__"] = inspect.Signature(parameters)
    holder.__annotations__ = {each.name: each.annotation for each in parameters}
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command()(holder)
    found = typer.main.get_command(alone).params
    for each in (each for each in found if each.name == trailing_name(command)):
        # It is there for the help. The parser could not tell its words from the models.
        vars(each)["add_to_parser"] = lambda *_: None
    return found


def trailing_name(command: str) -> str | None:
    """Of the option that takes the words after `--`, if the command has one."""
    return next((each.name for each in options_of(command).values() if each.trailing), None)


def only_given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, (), [], False)}


def _parameter(option: Option) -> inspect.Parameter:
    shown: dict[str, Any] = {"help": option.full_help, "show_default": False}
    kind: Any = list[str] | None if option.sweeps or option.repeatable else str | None
    default: Any = None
    if option.is_switch:
        kind, default = bool, False
    else:
        shown["metavar"] = option.metavar
    if option.required:
        kind, default = str, inspect.Parameter.empty
    info = typer.Argument(**shown) if option.positional else typer.Option(option.flag, **shown)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, info],
    )
