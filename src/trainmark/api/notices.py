"""What a command would print as a warning is one of Python's."""

import sys
import warnings
from types import FrameType

from trainmark.schema.redaction import redact


def warn(message: str) -> None:
    """From the caller's own line, since Python shows a warning only once for each place."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("trainmark.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(redact(message), stacklevel=level)
