"""Hears a script's updates from the hooks, and holds the script still between windows."""

import contextlib
import functools
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from trainmark.backends.hooks import Aside, Counter, Interlude
from trainmark.hooks.imports import ImportWatcher
from trainmark.launch.hook_settings import HookSettings
from trainmark.worker.own_code import CodeWatch

T = TypeVar("T")


class ScriptListener:
    now = staticmethod(time.perf_counter)

    def __init__(self, settings: HookSettings, imports: ImportWatcher) -> None:
        self.settings, self._imports = settings, imports
        self.code = CodeWatch(_main_file)
        # The first error in trainmark's own hooks.
        self.fault: str | None = None
        # Of the first step.
        self.began, self.first_seconds = self.now(), 0.0
        self.steps = 0
        self._has_begun = self._is_aside = False
        self._interludes: list[Interlude] = []
        self._counter: Counter | None = None
        self._commands: Iterator[int] = iter(())
        self._due: float = 0
        self._thread = threading.get_ident()
        os.register_at_fork(after_in_child=self._after_fork)

    def guarded(self, function: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return function(*arguments)
        except Exception as error:
            if not self.fault:
                self.fault = f"trainmark's hooks raised {error!r}. Please report it"
                traceback.print_exc()
            return None

    def on_training(self, start: float | None = None) -> None:
        if not self._has_begun:
            self._has_begun, self.began = True, start or self.now()

    def on_update(self, counter: Counter, steps: int = 1) -> None:
        if self._counter is None:
            self.guarded(counter.wait)
            self.first_seconds = self.now() - self.began
            # Only a process that trains pays for this import.
            from trainmark.hooks.stepper import Stepper

            self._counter, self._commands = counter, Stepper(self, counter).obey()
            self._thread = threading.get_ident()
        if counter is self._counter:
            self.steps += steps
            if self.steps >= self._due:
                self._due = self.steps + next(self._commands)

    @contextlib.contextmanager
    def aside(self, counter: Counter, kind: Aside) -> Iterator[None]:
        # A checkpoint that is written in the background takes no time from the steps.
        threads = (self._thread, threading.main_thread().ident)
        if self._is_aside or threading.get_ident() not in threads:
            yield
            return
        self.guarded(counter.wait)
        self._is_aside, start = True, self.now()
        counter.mute(True)
        try:
            yield
        finally:
            counter.mute(False)
            self.guarded(counter.wait)
            self._is_aside = False
            self._interludes.append(Interlude(kind, start, self.now()))

    def set_aside(self, counter: Counter, owner: object, name: str, kind: Aside) -> None:
        function = inspect.getattr_static(owner, name, None)
        if not inspect.isfunction(function):
            return

        @functools.wraps(function)
        def apart(*args: Any, **kwargs: Any) -> Any:
            with self.aside(counter, kind):
                return function(*args, **kwargs)

        setattr(owner, name, apart)

    def when_imported(self, module: str, then: Callable[[ModuleType], None]) -> None:
        self._imports.when_imported(module, functools.partial(self.guarded, then))

    def take_interludes(self) -> list[Interlude]:
        taken, self._interludes = self._interludes, []
        return taken

    def _after_fork(self) -> None:
        """The child of a rank is no rank, whatever it does. That of a launcher may become one."""
        self._thread = threading.get_ident()
        if self._counter:
            self._due = float("inf")


def _main_file() -> Path | None:
    name = getattr(sys.modules.get("__main__"), "__file__", None)
    return Path(name).absolute() if name and Path(name).is_file() else None
