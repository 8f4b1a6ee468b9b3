"""The words after `--`, which are a user's command unless they name models."""

import shutil
from collections.abc import Collection

from trainmark.errors import InputError
from trainmark.schema.command import VARIABLE


def split_command(
    arguments: list[str], with_values: Collection[str]
) -> tuple[list[str], list[str]]:
    """trainmark's own words, and the command. `with_values` are the flags that take a value."""
    is_value, is_first = False, True
    for place, word in enumerate(arguments):
        rest = arguments[place + 1 :]
        if is_value:
            is_value = False
        elif word == "--":
            return (arguments, []) if _names_models(rest) else (arguments[:place], rest)
        elif word.startswith("-"):
            is_value = word in with_values
        elif is_first:
            is_first = False
            _refuse_bare_command(word, rest)
    return arguments, []


def _names_models(words: list[str]) -> bool:
    from trainmark.planning.suites.catalog import names_models

    return all(map(names_models, words))


def _refuse_bare_command(word: str, rest: list[str]) -> None:
    """Before its flags are taken for trainmark's."""
    is_program = shutil.which(word) and (rest or "/" in word) and not word.endswith(".py")
    if (is_program or VARIABLE.fullmatch(word)) and not _names_models([word]):
        name, equals, _ = word.partition("=")
        start = f"{name}=..." if equals else name
        raise InputError(
            f"{start} is no model. A command goes last, after two dashes: [OPTIONS] -- {start} ..."
        )
