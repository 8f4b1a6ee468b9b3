"""From an exception to a status and a reason."""

import re
import sys
import sysconfig
import traceback
from pathlib import Path

from trainmark.backends.base import Runtime
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.backends.out_of_memory import says_out_of_memory
from trainmark.errors import CaseError, InputError
from trainmark.models.sending.names import is_sent_code
from trainmark.schema.redaction import redact
from trainmark.worker.protocol import Failure

_REASON_LENGTH = 300
_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# The part of trainmark that users call, and that raises errors at their mistakes.
_CALLED_BY_USERS = _PACKAGE / "models"
# tf.data turns an error in a stream of batches into one of its own, and quotes the traceback.
_QUOTED = re.compile(rf"^{InputError.__module__}\.InputError: (.+)", re.MULTILINE)


def as_failure(error: BaseException, runtime: Runtime | None, runs_own_code: bool) -> Failure:
    # A framework that traces the step wraps what a check raises there.
    for each in (error, _traced_original(error)):
        if isinstance(each, CaseError):
            return Failure(each.status, each.reason)
        if isinstance(each, InputError):
            return Failure("failed", str(each))
    if quoted := _QUOTED.search(str(error)):
        return Failure("failed", redact(quoted[1]))
    summary = f"{type(error).__name__}: {' '.join(redact(str(error)).split())}"
    if len(summary) > _REASON_LENGTH:
        # Frameworks put the cause at either end of a long message.
        summary = f"{summary[: _REASON_LENGTH // 2]} ... {summary[-_REASON_LENGTH // 2 :]}"
    if any(_is_out_of_memory(each, runtime) for each in _unwrapped(error)):
        return Failure("oom", f"out of memory; try a smaller --batch-size ({summary})")
    return Failure("failed", _attributed(error, summary) if runs_own_code else summary)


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


def _attributed(error: BaseException, summary: str) -> str:
    """Says whose code raised it: the user's, trainmark's, or a framework's."""
    frames = _frames(_traced_original(error) or error)
    ours = [(file, line) for file, line in frames if file.is_relative_to(_PACKAGE)]
    if ours and ours[-1] == frames[-1] and not isinstance(error, SyntaxError):
        file, line = ours[-1]
        is_misuse = file.is_relative_to(_CALLED_BY_USERS) and any(_is_users(f) for f, _ in frames)
        if not is_misuse:
            place = f"{file.relative_to(_PACKAGE.parent)}, line {line}"
            return f"trainmark's own code raised an error, at {place}: {summary}. Please report it"
    inner = [file for each in _unwrapped(error) for file, _ in _frames(each)]
    files = [*inner, *(file for file, _ in frames)]
    if isinstance(error, SyntaxError) or any(map(_is_users, files)):
        return f"the model raised an error:\n{_users_traceback(error)}\n"
    library = next(filter(None, map(_library, reversed(files))), "Python")
    return (
        f"{library} raised an error in a call that trainmark made. If the model trains in a plain "
        f"loop, this is trainmark's fault, so please report it:\n{_users_traceback(error)}\n"
    )


def _traced_original(error: BaseException) -> BaseException | None:
    """AutoGraph raises a copy of an error, without its traceback."""
    chain = [error]
    while (earlier := chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return next((each for each in reversed(chain) if hasattr(each, "ag_error_metadata")), None)


def _frames(error: BaseException) -> list[tuple[Path, int | None]]:
    """Each file and line, outermost first. Code that was generated as text has no file."""
    frames = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    if traced := getattr(error, "ag_error_metadata", None):
        frames = [(each.filename, each.lineno) for each in reversed(traced.translated_stack)]
    return [(Path(f), line) for f, line in frames if Path(f).is_absolute() or is_sent_code(f)]


def _library(file: Path) -> str | None:
    packages = {"numpy", *(name for each in FRAMEWORKS.values() for name in each.packages)}
    for name in packages:
        folders = getattr(sys.modules.get(name), "__path__", ())
        if any(map(file.is_relative_to, folders)):
            return name
    return None


def _is_users(file: Path) -> bool:
    """Their own files, and the packages that they have chosen."""
    is_standard = file.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in file.parts
    return not (is_standard or file.is_relative_to(_PACKAGE) or _library(file))


def _users_traceback(error: BaseException) -> str:
    """The traceback as the user would see it without trainmark."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not Path(frame.filename).is_relative_to(_PACKAGE)
        and not frame.filename.startswith("<frozen")
    ]
    return "".join(report.format()).rstrip()
