"""The two kinds of trouble: a user's mistake, and a case that ends without a number."""

import difflib
from collections.abc import Iterable
from typing import Literal

Status = Literal[
    "ok", "unsupported", "oom", "diverged", "failed", "timeout", "interrupted", "planned"
]


class InputError(ValueError):
    """Bad options or files, found before any work. The message names the cause and the way out."""


class CaseError(Exception):
    """Ends one case with a status and a reason; the sweep goes on."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    choices = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    suggestion = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(choices)}.")
