"""Starts a process: `python boot.py agent [CONSOLE] | ROLE SOCKET | supervisor COMMAND`.

It loads this package alone. Putting its parent folder on the path would expose every package
installed beside it. The syntax here is old on purpose, so that an old Python can say it is too old.
"""

import ctypes
import importlib.util
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

_OLDEST_PYTHON = (3, 10)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# Loaded here, since loading a library between a fork and its exec can deadlock.
_LIBC = ctypes.CDLL(None)


def signal_on_parent_death(number: int) -> None:
    """Has the kernel send this process that signal when its parent ends."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, number)


def adopt_orphans() -> None:
    """Has the kernel make this process the parent of any descendant that loses its own."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _load_package() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    _load("trainmark", "__init__.py")


def _load(name: str, file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, Path(__file__).resolve().with_name(file))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_from_revision() -> None:
    """By path, since a loader's spawned process has not loaded this package."""
    if "TRAINMARK_REVISION" in os.environ:
        _load("trainmark_revision_imports", "revision_imports.py").install()


def _boot(role: str, *arguments: str) -> None:
    if sys.version_info < _OLDEST_PYTHON:
        sys.exit(f"a worker needs Python 3.10 or newer, and {sys.executable} is older")
    _load_package()
    if role == "agent":
        # It serves a launcher's task, and its stream would stay open without that process.
        if arguments:
            signal_on_parent_death(signal.SIGTERM)
        importlib.import_module("trainmark.launch.agent").main(*map(int, arguments))
        return
    if role == "supervisor":
        importlib.import_module("trainmark.launch.supervisor").main(*arguments)
        return
    if role == "relay":
        # If the agent is killed outright, its socket closes, and the relay ends the command.
        importlib.import_module("trainmark.launch.relay").main(int(arguments[0]))
        return
    # If the agent is killed outright, the kernel ends this worker too.
    signal_on_parent_death(signal.SIGKILL)
    if role == "sampler":
        importlib.import_module("trainmark.sensors.sampler").main(int(arguments[0]))
        return
    if not importlib.util.find_spec("numpy"):
        sys.exit(f"NumPy is not installed for {sys.executable}; a worker needs it and a framework")
    _import_from_revision()
    importlib.import_module("trainmark.worker.network").keep_sockets_in_scratch()
    importlib.import_module("trainmark.worker.main").main(int(arguments[0]))


if __name__ == "__main__":
    _boot(*sys.argv[1:])
elif __name__ == "__mp_main__":
    _import_from_revision()
