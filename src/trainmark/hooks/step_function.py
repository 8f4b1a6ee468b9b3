"""`--step-function NAME`: each call of that function is one step, in any framework or none."""

import atexit
import functools
import inspect
import platform
import sys
from itertools import islice
from types import ModuleType
from typing import Any

from trainmark.backends.hooks import Counted, Counter, Listener, Training
from trainmark.backends.view import VIEWED, View, leaves, view_of, when_defined
from trainmark.hooks.binding import BindingWatcher
from trainmark.hooks.stand_in import is_stand_in, leads_to_stand_in, stand_in


class StepFunction(Counter):
    def __init__(self, listener: Listener, name: str) -> None:
        self._listener, self._name = listener, name
        self._watcher = BindingWatcher(name, self._counted)
        self._views: tuple[View, ...] = ()
        self._main: View | None = None
        self._begun = self._inside = self._was_traced = False
        self._result: object = None
        self._compilations = 0

    def install(self) -> None:
        for framework in VIEWED:
            self._listener.when_imported(framework, self._add_view)
        atexit.register(self._explain)
        self._watcher.start()

    def wait(self) -> None:
        for view in self._views:
            if view.has_started():
                view.wait(self._result)

    def count(self) -> Counted:
        reason = f"the samples in a call of {self._name} cannot be told"
        return Counted(samples=None, reason=reason, compilations=self._compilations)

    def describe(self) -> Training:
        if self._main:
            return self._main.describe()
        return Training(framework="python", versions={"python": platform.python_version()})

    def peak_gpu_bytes(self) -> int | None:
        return self._main.peak_gpu_bytes() if self._main else None

    def reset_peak_gpu_bytes(self) -> None:
        if self._main:
            self._main.reset_peak_gpu_bytes()

    def _add_view(self, module: ModuleType) -> None:
        view = view_of(module.__name__)
        self._views = tuple(sorted((*self._views, view), key=lambda each: VIEWED.index(each.name)))
        for path in view.compilers:
            when_defined(self._listener, path, self._watch_compiler)
        for path in view.checkpoint_writers:
            when_defined(self._listener, path, self._set_aside)

    def _set_aside(self, owner: object, name: str) -> None:
        self._listener.set_aside(self, owner, name, "checkpoint")

    def _watch_compiler(self, owner: object, name: str) -> None:
        """After `step = jit(train_step)`, the script calls `step`, and never the named one."""
        compiler = getattr(owner, name)
        first = next(iter(inspect.signature(compiler).parameters))

        @functools.wraps(compiler)
        def compiling(*arguments: Any, **keywords: Any) -> Any:
            if first in keywords:
                arguments = (keywords.pop(first), *arguments)
            if not arguments or arguments[0] is None:
                return lambda function: compiling(function, *arguments[1:], **keywords)
            function, *rest = arguments
            if not leads_to_stand_in(function):
                return compiler(*arguments, **keywords)
            real = function.__wrapped__ if is_stand_in(function) else function
            return self._counted(compiler(real, *rest, **keywords))

        setattr(owner, name, compiling)

    def _counted(self, function: Any) -> Any:
        if is_stand_in(function):
            return function
        if isinstance(function, staticmethod | classmethod):
            inner: Any = function.__func__
            return function if is_stand_in(inner) else type(function)(self._counted(inner))
        stages: dict[str, object] = {}
        for view in self._views:
            stages |= view.stages(function, self._counted)
        return stand_in(function, self._call, stages)

    def _call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._inside:
            return function(*arguments, **keywords)
        for view in self._views:
            if view.is_tracing():
                self._was_traced = True
                return function(*arguments, **keywords)
        first = not self._begun
        if first:
            self._begun = True
            self._watcher.stop()
            self._listener.on_training()
        # Or the last step's weights could not be freed during this one.
        self._inside, self._result = True, None
        before = [view.compilations() for view in self._views]
        try:
            self._result = result = function(*arguments, **keywords)
        finally:
            self._inside = False
        self._compilations += before != [view.compilations() for view in self._views]
        if first:
            self._main = self._view_that_trains((result, function, arguments, keywords))
        self._listener.on_update(self)
        return result

    def _view_that_trains(self, call: object) -> View | None:
        started = [view for view in self._views if view.has_started()]
        for value in islice(leaves(call), 10_000):
            packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
            for view in started:
                if not packages.isdisjoint(view.packages):
                    return view
        return next(iter(started), None)

    def _explain(self) -> None:
        """Among the last lines of a script that ends without a step."""
        if self._was_traced and not self._begun:
            print(
                f"trainmark: {self._name} ran only while another function was being compiled. "
                "Give --step-function the name of the compiled one, which the loop calls",
                file=sys.stderr,
            )


def install(listener: Listener, name: str) -> None:
    StepFunction(listener, name).install()
