"""The case of a user's command, which says little until the command has been seen to train."""

import ast
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainmark.schema.case import SYNTHETIC, Case

# Stands for the framework until that is known.
UNOBSERVED = "command"
# As in a shell, where such words before the program set its environment.
VARIABLE = re.compile(r"[A-Za-z_]\w*=.*", re.ASCII | re.DOTALL)
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d][\w-]*)\}")
_READABLE = re.compile(r"([\w@%+=:,./-]|\{[\w-]+\}|\{\*{3}\}|\*{3}~?)+")
# For the fields that a case cannot do without, and that a command may never show.
_STAND_INS: dict[str, Any] = {
    "device": "cpu",
    "devices": 1,
    "batch_size": 1,
    "global_batch_size": 1,
    "precision": "fp32",
    "compile": "off",
    "mode": "loop",
    "strategy": "allreduce",
    "servers": 0,
    "data": SYNTHETIC,
    "scaling": "weak",
    "seed": 0,
    "threads": 0,
}


def as_asked(case: Case, threads: int = 0) -> Case:
    """Without all that was observed. `threads` is 0 where they were left to the command."""
    unknown = tuple(name for name in _STAND_INS if name != "threads" or not threads)
    fields: dict[str, Any] = _STAND_INS | {"threads": threads, "device_ids": None}
    return replace(case, framework=UNOBSERVED, unknown=unknown, **fields)


def with_stand_ins(stated: dict[str, Any]) -> dict[str, Any]:
    """The fields of a command's case, from those that `Case.stated` gave."""
    unknown = [name for name in _STAND_INS if stated.get(name) is None]
    return stated | {name: _STAND_INS[name] for name in unknown} | {"unknown": unknown}


def command_text(words: Sequence[str]) -> str:
    """For people to read. A placeholder or a mask needs no quotes to stand as one word."""
    return " ".join(word if _READABLE.fullmatch(word) else shlex.quote(word) for word in words)


def placeholders(word: str) -> list[str]:
    """The names in braces, spelt as `--set` spells them. ${NAME} is a shell's."""
    return [name.replace("-", "_") for name in _PLACEHOLDER.findall(word)]


def unquoted(text: str) -> str:
    """A value of `--set`, whose quotes only keep its commas together."""
    try:
        value = ast.literal_eval(text) if text[:1] == text[-1:] in ("'", '"') else text
    except (ValueError, SyntaxError):
        return text
    return value if isinstance(value, str) else text


def filled(word: str, values: dict[str, str]) -> str:
    """Braces around anything else stay as they are."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1].replace("-", "_"), found[0]), word)
