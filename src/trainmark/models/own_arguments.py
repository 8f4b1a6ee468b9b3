"""The values of `--set`, from text to what a user's function expects."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

from trainmark.errors import InputError, unknown_name
from trainmark.schema.case import Assignments

_WORDS = {"true": True, "false": False, "none": None}
_SWITCHES = {"1": True, "yes": True, "on": True, "0": False, "no": False, "off": False}


def typed_arguments(name: str, function: Callable[..., Any], given: Assignments) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    named = [
        k for k, p in parameters.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    arguments = {}
    for key, text in given.items():
        if key not in named and not takes_any:
            if not named:
                raise InputError(f"--set cannot reach {name}: give it a parameter '{key}'.")
            raise unknown_name(f"parameter of {name}:", key, named)
        expected = _expected_type(parameters[key]) if key in named else ""
        arguments[key] = _typed(text, expected, f"--set {key}={text}")
    return arguments


def _expected_type(parameter: inspect.Parameter) -> str:
    """The name of its annotation, which may be text, or else of its default's type."""
    if parameter.annotation is not parameter.empty:
        return str(getattr(parameter.annotation, "__name__", parameter.annotation))
    return type(parameter.default).__name__


def _typed(text: str, expected: str, assignment: str) -> Any:
    is_quoted = text[0] == text[-1] and text[0] in "'\""
    if expected == "str" and not is_quoted:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if expected == "bool":
        # As text, "off" would be true.
        if text.lower() not in _SWITCHES:
            raise InputError(f"{assignment}: the parameter takes true or false.")
        return _SWITCHES[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
