"""Writes the functions' keywords as types, from the options' declarations. `make docs` runs it."""

import re
from pathlib import Path

from trainmark.api.keywords import keyword_type
from trainmark.options.commands import shared_options

MODULE = Path(__file__).parents[2] / "src/trainmark/api/keyword_types.py"
FUNCTIONS = ("run", "verify", "ab", "tune", "health", "explain", "report")
_HEAD = '''"""Each function's `**options`, for type checkers. `make docs` writes this file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict
'''


def module():
    return _HEAD + "".join(map(_class, FUNCTIONS))


def _class(function):
    """The function's signature has its own options, and the models."""
    lines = (
        f"    {name}: {_as_code(keyword_type(option))}\n"
        for name, option in shared_options(function).items()
        if name != "models"
    )
    return f"\n\nclass {function.title()}Keywords(TypedDict, total=False):\n{''.join(lines)}"


def _as_code(kind):
    return re.sub(r"[\w.]+\.", "", repr(kind))


if __name__ == "__main__":
    MODULE.write_text(module())
