"""From an exception to a status and a reason."""

import traceback
from pathlib import Path

from trainmark.backends.base import Runtime
from trainmark.errors import CaseError, InputError
from trainmark.worker.protocol import Failure

_REASON_LENGTH = 300
_PACKAGE = Path(__file__).parent.parent


def as_failure(error: BaseException, runtime: Runtime | None, runs_own_code: bool) -> Failure:
    if isinstance(error, CaseError):
        return Failure(error.status, error.reason)
    if isinstance(error, InputError):
        return Failure("failed", str(error))
    summary = f"{type(error).__name__}: {' '.join(str(error).split())}"
    if len(summary) > _REASON_LENGTH:
        # Frameworks put the cause at either end of a long message.
        summary = f"{summary[: _REASON_LENGTH // 2]} ... {summary[-_REASON_LENGTH // 2 :]}"
    if isinstance(error, MemoryError) or (
        runtime and isinstance(error, Exception) and runtime.is_out_of_memory(error)
    ):
        return Failure("oom", f"out of memory; try a smaller --batch-size ({summary})")
    return Failure("failed", _users_traceback(error) if runs_own_code else summary)


def _users_traceback(error: BaseException) -> str:
    """The traceback as the user would see it without trainmark."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not Path(frame.filename).is_relative_to(_PACKAGE)
        and not frame.filename.startswith("<frozen")
    ]
    return f"the model raised an error:\n{''.join(report.format()).rstrip()}\n"
