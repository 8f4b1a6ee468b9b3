"""Calls back once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Callback = Callable[[ModuleType], object]


class ImportWatcher:
    def __init__(self) -> None:
        self._waiting: dict[str, list[_Callback]] = {}
        self._seeking: set[str] = set()
        sys.meta_path.insert(0, self)

    def when_imported(self, name: str, then: _Callback) -> None:
        if name in sys.modules and name not in self._waiting:
            then(sys.modules[name])
        else:
            self._waiting.setdefault(name, []).append(then)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder may ask all the others too.
        if name not in self._waiting or name in self._seeking:
            return None
        self._seeking.add(name)
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._seeking.remove(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Announcing(spec.loader, self._announce)  # type: ignore[assignment]
        return spec

    def _announce(self, name: str) -> None:
        for then in self._waiting.pop(name, ()):
            then(sys.modules[name])


class _Announcing:
    """Stands in for a loader until the module runs, which then sees the real one."""

    def __init__(self, loader: Any, announce: Callable[[str], None]) -> None:
        self._loader, self._announce = loader, announce

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        if name in sys.modules:
            self._announce(name)
