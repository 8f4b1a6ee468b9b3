"""The options of A alone and of B alone."""

import shlex
from collections.abc import Mapping
from typing import Any

from trainmark.api.keywords import given_keywords, keywords_of
from trainmark.api.parser import Parser
from trainmark.errors import InputError
from trainmark.options.commands import AbOptions, ExplainOptions, Side, options_of, shared_options

_OF_BOTH_SIDES = ("results", "timeout", "post", "dry_run")


def side_options(own: AbOptions | ExplainOptions, command: str = "ab") -> list[dict[str, Any]]:
    sides, of_a_side = [], shared_options(command).keys() - _OF_BOTH_SIDES
    for flag, side in (("--a", own.a), ("--b", own.b)):
        try:
            sides.append(_read(command, side or ""))
        except ValueError as error:
            raise InputError(f"{flag}: {str(error).rstrip('.')}.") from None
        for name in sides[-1].keys() - of_a_side:
            option = options_of(command)[name]
            raise InputError(f"{option.flag} holds for both sides, so it cannot go in {flag}.")
    return sides


def _read(name: str, side: Side) -> dict[str, Any]:
    if isinstance(side, Mapping):
        return given_keywords(side, keywords_of(name))

    class OfSide(Parser):
        command = name

    words = shlex.split(side) if isinstance(side, str) else list(side)
    # --help would print, and exit.
    return OfSide(name, add_help_option=False).read(words)
