"""Finds the function that a name means, at the moment when the script binds it.

It may be a local of `main()`, which nothing but a trace function can reach. Tracing slows Python
down, so it is stopped when the first step begins.
"""

import contextlib
import inspect
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

# What PyTorch's and Paddle's loaders, and `concurrent.futures`, run in their child processes.
_HELPER_LOOPS = ("_worker_loop", "_process_worker")


class BindingWatcher:
    """Replaces what the name is bound to by `wrap` of it, which must accept its own results."""

    def __init__(self, name: str, wrap: Callable[[Any], Any]) -> None:
        place, _, path = name.rpartition(":")
        self._file = Path(place).parts if place.endswith(".py") else None
        self._module = None if self._file else place
        self._parts, self._wrap = path.split("."), wrap
        self._libraries = _library_folders()
        self._frames: dict[int, FrameType] = {}
        self.found = self._watching = False

    def start(self) -> None:
        self._watching = True
        os.register_at_fork(after_in_child=lambda: self.stop() if self.found else None)
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        self._watching = False
        if threading.gettrace() == self._on_call:
            threading.settrace(None)
        if sys.gettrace() == self._on_call:
            sys.settrace(None)
        frames, self._frames = self._frames, {}
        for frame in frames.values():
            frame.f_trace = None
            # Before Python 3.13 this is a copy, which would keep the first weights alive.
            if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(frame.f_locals, dict):
                frame.f_locals.clear()

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        code = frame.f_code
        if not self._watching or self._is_helper_process(frame):
            self.stop()
        elif (
            code.co_filename.startswith(self._libraries)
            and not self._is_named(frame)
            and frame.f_globals.get("__name__") != "__main__"
        ):
            return None
        elif not {*code.co_names, *code.co_varnames, *code.co_cellvars}.isdisjoint(self._parts):
            self._frames[id(frame)] = frame
            return self._on_line
        return None

    def _is_helper_process(self, frame: FrameType) -> bool:
        """A loader's process makes no step, so it would be traced, and slow, for ever."""
        name = frame.f_code.co_name
        if name == "_bootstrap" and frame.f_globals.get("__name__") == "multiprocessing.process":
            return self.found or frame.f_locals["self"].daemon
        return name in _HELPER_LOOPS and "multiprocessing" in sys.modules and _is_child()

    def _on_line(self, frame: FrameType, event: str, _argument: object) -> Any:
        if not self._watching:
            return None
        # An error here would be raised in the script, by objects that are only half made.
        with contextlib.suppress(Exception):
            self._look(frame)
        if event == "return":
            self._frames.pop(id(frame), None)
        return self._on_line

    def _look(self, frame: FrameType) -> None:
        if (self._file or self._module) and not self._is_named(frame):
            return
        names, parts = frame.f_locals, self._parts
        for start in range(len(parts)):
            if self._is_inside(frame, parts[:start]):
                # An argument is bound anew by each call, and later calls are not traced.
                if parts[start] not in inspect.getargs(frame.f_code).args:
                    self._wrap_at(names, parts[start:])
                self._wrap_at(frame.f_globals, parts[start:])
        if (owner := names.get("self")) is not None:
            classes = [[kind.__name__] for kind in type(owner).__mro__]
            if parts[:-1] in ([], ["self"], *classes):
                self._wrap_at(vars(owner), parts[-1:])

    def _wrap_at(self, names: dict[str, Any], path: Sequence[str]) -> None:
        owner, value = None, names.get(path[0])
        for part in path[1:]:
            owner, value = value, inspect.getattr_static(value, part, None)
        if inspect.isclass(value) or not (callable(value) or isinstance(value, classmethod)):
            return
        if owner is not None and not inspect.isclass(owner):
            value = getattr(owner, path[-1])
        self.found = True
        if (wrapped := self._wrap(value)) is value:
            return
        if owner is None:
            names[path[0]] = wrapped
        else:
            setattr(owner, path[-1], wrapped)

    def _is_named(self, frame: FrameType) -> bool:
        """Whether the name says that the function is in this frame's file."""
        if self._file:
            return Path(frame.f_code.co_filename).parts[-len(self._file) :] == self._file
        if self._module:
            return self._module in _module_names(frame)
        module = frame.f_globals.get("__name__")
        return len(self._parts) > 1 and ".".join(self._parts).startswith(f"{module}.")

    @staticmethod
    def _is_inside(frame: FrameType, prefix: list[str]) -> bool:
        """Whether these words name the frame's module, its function, or both."""
        if prefix[-1:] == [frame.f_code.co_name]:
            return True
        return not prefix or ".".join(prefix) in _module_names(frame)


def _module_names(frame: FrameType) -> tuple[object, ...]:
    name = frame.f_globals.get("__name__")
    if name not in ("__main__", "__mp_main__"):
        return (name,)
    spec = frame.f_globals.get("__spec__")
    return ("__main__", spec.name if spec else Path(frame.f_code.co_filename).stem)


def _is_child() -> bool:
    return sys.modules["multiprocessing"].parent_process() is not None


def _library_folders() -> tuple[str, ...]:
    """Python's, installed packages' and trainmark's. All other code is the user's own."""
    folders = {sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()}
    folders.add(str(Path(__file__).parents[1]))
    return ("<frozen", *(f"{folder}{os.sep}" for folder in folders))
