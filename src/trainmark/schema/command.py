"""The case of a user's command, which says little until the command has been seen to train."""

import ast
import re
from dataclasses import replace

from trainmark.schema.case import Case

# Stands for the framework until that is known.
UNOBSERVED = "command"
# As in a shell, where such words before the program set its environment.
VARIABLE = re.compile(r"[A-Za-z_]\w*=.*", re.ASCII | re.DOTALL)
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d][\w-]*)\}")
_UNKNOWN = (
    *("device", "devices", "batch_size", "global_batch_size", "precision", "compile"),
    *("mode", "strategy", "servers", "data", "scaling", "seed"),
)


def as_asked(case: Case, threads: int = 0) -> Case:
    """Without all that was observed. `threads` is 0 where they were left to the command."""
    return replace(
        case,
        framework=UNOBSERVED,
        device="cpu",
        devices=1,
        device_ids=None,
        batch_size=1,
        global_batch_size=1,
        threads=threads,
        precision="fp32",
        compile="off",
        unknown=_UNKNOWN if threads else (*_UNKNOWN, "threads"),
    )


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
