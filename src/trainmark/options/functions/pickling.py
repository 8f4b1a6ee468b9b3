"""cloudpickle, with code that keeps its source, and globals that live in a module."""

import contextlib
import io
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from trainmark.models.sending import loading, storages
from trainmark.models.sending.fingerprint import CACHED_FUNCTION, public_attributes
from trainmark.models.sending.references import attributes, globals_of, is_library_file, is_users

REDUCERS = cloudpickle.Pickler.dispatch_table


def cloudpickle_source() -> str:
    return Path(sys.modules[cloudpickle.Pickler.__module__].__file__ or "").read_text()


class _Globals(dict[str, Any]):
    """Those of a module that is sent in part."""


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, is_imported: Callable[[str], bool]) -> None:
        super().__init__(file)
        self._is_imported = is_imported
        self._names: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        # Those that are sent whole. A loader's processes look for them by name.
        self.definitions: list[Any] = []
        self.storages: list[Any] = []
        self.storage_bytes = 0

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            return loading.with_file, (*REDUCERS[CodeType](value), self._name(value.co_filename))
        if storages.is_typed(value):
            return storages.typed, (kind, value._untyped_storage, value.dtype)
        if storages.is_untyped(value):
            start, self.storage_bytes = self.storage_bytes, self.storage_bytes + value.nbytes()
            self.storages.append(value)
            return storages.read, (kind, start, value.nbytes())
        if kind is _Globals:
            return loading.globals_for, (dict(value),)
        if kind is CACHED_FUNCTION and not self._is_imported(value.__module__):
            return loading.cached, (value.__wrapped__, value.cache_parameters())
        if value is sys.stdout or value is sys.stderr:
            return getattr, (sys, "stdout" if value is sys.stdout else "stderr")
        if issubclass(kind, ModuleType):
            return self._reduce_module(value)
        if kind is FunctionType and self._is_sent_in_part(value.__globals__):
            self.globals_ref.setdefault(id(value.__globals__), _Globals())
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and not self._is_imported(value.__module__):
            self.definitions.append(value)
        if reduced is not NotImplemented and kind is FunctionType:
            # cloudpickle misses those that only the body of an inner class reads.
            reduced[2][1]["__globals__"].update(globals_of(value))
        return reduced

    def _is_sent_in_part(self, namespace: dict[str, Any]) -> bool:
        name = namespace.get("__name__", "")
        is_modules = getattr(sys.modules.get(name), "__dict__", None) is namespace
        return is_modules and not self._is_imported(name)

    def _reduce_module(self, module: ModuleType) -> Any:
        known = attributes(module)
        name = known.get("__name__", "")
        if self._is_imported(name):
            return import_module, (name,)
        make = loading.module_for if self._is_sent_in_part(known) else ModuleType
        return make, (name,), public_attributes(known)

    def _name(self, file: str) -> str:
        """A cell's own file name is a temporary one, and differs in each kernel."""
        if is_library_file(file):  # A decorator's wrapper, say.
            return file
        if file not in self._names:
            name = file
            if not Path(file).is_file() or _cell_label(file):
                # Libraries have code in "<string>" too, which must not pass for the user's.
                label = "text" if file == "<string>" else Path(file).name.strip("<>")
                name = f"<{_cell_label(file) or label}>"
            while name in self.sources:
                name = f"{name[:-1]}+>"
            self._names[file], self.sources[name] = name, "".join(linecache.getlines(file))
        return self._names[file]


def _cell_label(file: str) -> str | None:
    with contextlib.suppress(KeyError, AttributeError, TypeError):  # Not under IPython.
        return " ".join(sys.modules["IPython"].get_ipython().compile.format_code_name(file))
    return None


@contextlib.contextmanager
def by_value(names: Iterable[str]) -> Iterator[None]:
    known = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if is_users(name) and name not in known]
    modules = [each for each in dict.fromkeys(modules) if sys.modules.get(each.__name__) is each]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
