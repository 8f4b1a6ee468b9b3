"""Whether a command's stored repeats still stand, as far as can be told without running it."""

import contextlib
import os
import platform
from datetime import datetime
from pathlib import Path

from trainmark.planning.planned import Planned
from trainmark.planning.revision.checkout import Checkout
from trainmark.results.differences import changes
from trainmark.results.work import code_changed_in
from trainmark.schema.record import Code, Environment, Record
from trainmark.schema.redaction import redacted
from trainmark.sensors.machine import cpu_name, recorded_variables
from trainmark.worker.own_code import file_digest

# Read by the command, but imported by nothing, so they have no digest.
_SCRIPTS_AND_SETTINGS = (".sh", ".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin", ".py")


def command_changes(stored: Record, blank: Record, planned: Planned) -> list[str]:
    if stored.working_folder != blank.working_folder:
        return [f"it was measured from {stored.working_folder}"]
    code, checkout = stored.code or Code(fingerprint=""), planned.checkout
    files = {name for name, was in code.files.items() if digest_now(code, name, checkout) != was}
    imported = {Path(name).name for name in code.files}
    # A revision's files are those of its commit, whatever becomes of the working tree's.
    named = () if checkout else _named_files(planned)
    files |= {path.name for path in named if path.name not in imported and _is_newer(path, stored)}
    if files:
        return [code_changed_in(files)]
    found = _host_changes(stored.environment, planned) if stored.environment else ()
    return [f"the environment changed ({', '.join(found)})"] if found else []


def digest_now(code: Code, name: str, checkout: Checkout | None) -> str | None:
    file = Path(os.path.normpath(Path(code.folder, name)))
    try:
        return file_digest(checkout.path(file) if checkout else file)
    except OSError:
        return None


def _host_changes(stored: Environment, planned: Planned) -> tuple[str, ...]:
    """A script sets variables of its own, so only those that it would inherit now are checked."""
    words = " ".join(planned.command)
    inherited = {k: v for k, v in recorded_variables(os.environ)[0].items() if k not in words}
    now = {"host": platform.node(), "cpu": cpu_name(), **inherited}
    then = {"host": stored.host, "cpu": stored.cpu} | {
        k: stored.variables.get(k) for k in inherited
    }
    return changes(then, redacted(now))


def _named_files(planned: Planned) -> list[Path]:
    words = (part.rpartition("=")[2] for word in planned.command for part in word.split())
    return [Path(word) for word in words if word.endswith(_SCRIPTS_AND_SETTINGS)]


def _is_newer(path: Path, stored: Record) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime > datetime.fromisoformat(stored.created).timestamp()
    return False
