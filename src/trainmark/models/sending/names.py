"""What a function from the caller's memory is called in a case, and its code in a stack."""

import functools
import re
from typing import Any

from trainmark.schema.redaction import redact

# No worker can import a module of this name, so it is nobody's `module:function`.
PREFIX = "__main__:"
_SHOWN_TEXT = re.compile(r"[\w.-]{1,20}", re.ASCII)
# In a worker, of the functions that it has loaded.
code_files: set[str] = set()


def is_sent(model: str) -> bool:
    """Whether it lived only in its caller's memory, so that no command can name it."""
    return model.startswith(PREFIX)


def is_sent_code(file: str) -> bool:
    """Whether it names the cell or script of a function that was sent. No disk need have it."""
    return file in code_files


def name_of(function: Any) -> str:
    """Without anything that depends on where or when it was defined."""
    if isinstance(function, functools.partial):
        shown = [
            *map(_shown, function.args),
            *(f"{key}={_shown(value)}" for key, value in sorted(function.keywords.items())),
        ]
        return f"{name_of(function.func)}({redact(', '.join(shown))})"
    name = getattr(function, "__name__", None)
    return re.sub(r"[^\w.]", "", name if isinstance(name, str) else type(function).__name__)


def _shown(value: object) -> str:
    is_short_text = isinstance(value, str) and _SHOWN_TEXT.fullmatch(value)
    return str(value) if is_short_text or isinstance(value, int | float | None) else "..."
