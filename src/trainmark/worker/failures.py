"""From an exception to a status and a reason."""

import traceback
from pathlib import Path

from trainmark.backends.base import Runtime
from trainmark.backends.out_of_memory import says_out_of_memory
from trainmark.errors import CaseError, InputError
from trainmark.schema.redaction import redact
from trainmark.worker.protocol import Failure

_REASON_LENGTH = 300
_PACKAGE = Path(__file__).parent.parent


def as_failure(error: BaseException, runtime: Runtime | None, runs_own_code: bool) -> Failure:
    if isinstance(error, CaseError):
        return Failure(error.status, error.reason)
    if isinstance(error, InputError):
        return Failure("failed", str(error))
    summary = f"{type(error).__name__}: {' '.join(redact(str(error)).split())}"
    if len(summary) > _REASON_LENGTH:
        # Frameworks put the cause at either end of a long message.
        summary = f"{summary[: _REASON_LENGTH // 2]} ... {summary[-_REASON_LENGTH // 2 :]}"
    if any(_is_out_of_memory(each, runtime) for each in _unwrapped(error)):
        return Failure("oom", f"out of memory; try a smaller --batch-size ({summary})")
    return Failure("failed", _users_traceback(error) if runs_own_code else summary)


def _is_out_of_memory(error: BaseException, runtime: Runtime | None) -> bool:
    return (
        isinstance(error, MemoryError)
        or says_out_of_memory(str(error))
        or bool(runtime and runtime.is_out_of_memory(error))
    )


def _unwrapped(error: BaseException) -> list[BaseException]:
    """The error, and all that compilers, loaders and users' own code have wrapped in it."""
    found = [error]
    for each in found:
        inner = [
            each.__cause__,
            None if each.__suppress_context__ else each.__context__,
            # torch.compile's errors, TensorFlow's coordinator's, and exception groups.
            getattr(each, "inner_exception", None),
            getattr(each, "original_exception", None),
            *(members if isinstance(members := getattr(each, "exceptions", ()), tuple) else ()),
        ]
        known = set(map(id, found))
        found += [e for e in inner if isinstance(e, BaseException) and id(e) not in known]
    return found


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
