"""In a worker: from a parcel to the function. This stands in for the import of a model's file."""

import functools
import importlib.util
import linecache
import os
import pickle
import platform
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import IO, Any

from trainmark.errors import InputError
from trainmark.models.sending import storages
from trainmark.models.sending.fingerprint import Fingerprint
from trainmark.models.sending.names import code_files
from trainmark.models.sending.own_modules import restore
from trainmark.models.sending.parcel import Header
from trainmark.schema import wire

_IN_A_FILE = "put the function in a file, and give FILE.py:FUNCTION"
# A spawned process runs this in place of the caller's script.
_SPAWNED_MAIN = """\
import pathlib, runpy
runpy.run_path({boot!r})["_load_package"]()
from trainmark.models.sending import loading
loading.load({name!r}, pathlib.Path({file!r}))
globals().update(vars(loading._modules["__main__"]))
"""

_parcels: dict[str, Path] = {}
# Those that stand in for the caller's, such as its `__main__`.
_modules: dict[str, ModuleType] = {}
# Of where the user's modules differ from the caller's. A second load finds them already restored.
warnings: list[str] = []


def expect(name: str, file: Path) -> None:
    _parcels[name] = file


def header_of(name: str) -> Header:
    with _parcels[name].open("rb") as stream:
        return Header(**wire.from_line(stream.readline()))


def load(name: str, file: Path | None = None) -> Any:
    file = file or _parcels[name]
    try:
        with file.open("rb") as stream:
            function = _unpack(Header(**wire.from_line(stream.readline())), stream)
    except InputError as error:
        raise InputError(f"{name} cannot be sent to a worker: {error}.") from None
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} cannot be sent to a worker: it needs the module {error.name}, which is not "
            f"installed for {sys.executable} on {platform.node()}. Install it there, or put it at "
            "the path where the caller has it."
        ) from None
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to a worker: rebuilding what it refers to raised "
            f"{type(error).__name__}: {' '.join(str(error).split()):.300}. Make that object inside "
            f"the function, or {_IN_A_FILE}."
        ) from error
    _prepare_spawning(name, file)
    return function


def _unpack(header: Header, stream: IO[bytes]) -> Any:
    if header.magic != importlib.util.MAGIC_NUMBER.hex():
        raise InputError(
            f"it is bytecode of Python {header.python}, and {sys.executable} on {platform.node()} "
            f"is Python {platform.python_version()}. Use the same minor version, or {_IN_A_FILE}"
        )
    sys.path[:] = dict.fromkeys([*header.path_before, *sys.path, *header.path_after])
    for file, text in header.sources.items():
        # For tracebacks, `explain`, and compilers that read source. With no time, it never expires.
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        code_files.add(file)
    _modules.clear()
    module_for("__main__")
    unpickler = _Unpickler(stream, header)
    function, members = unpickler.load()
    for each in unpickler.load():
        if each.__module__ in _modules and each.__name__.isidentifier():
            vars(_modules[each.__module__]).setdefault(each.__name__, each)
    reducers = unpickler.cloudpickle.Pickler.dispatch_table
    new = functools.partial(Fingerprint, reducers, lambda name: name not in _modules)
    warnings.extend([each for each in restore(members, new) if each not in warnings])
    return function


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], header: Header) -> None:
        place = {"descriptor": stream.fileno(), "offset": stream.tell()}
        self._read_storage = functools.partial(storages.read, **place)
        stream.seek(header.storage_bytes, os.SEEK_CUR)
        super().__init__(stream)
        # Apart from any that is installed, which may be of another version.
        self.cloudpickle = ModuleType("cloudpickle.cloudpickle")
        exec(compile(header.cloudpickle, "<cloudpickle>", "exec"), vars(self.cloudpickle))

    def find_class(self, module: str, name: str) -> Any:
        if module == self.cloudpickle.__name__:
            return getattr(self.cloudpickle, name)
        found = super().find_class(module, name)
        return self._read_storage if found is storages.read else found


def _prepare_spawning(name: str, file: Path) -> None:
    """`multiprocessing` has a spawned process run the module that `__main__`'s spec names."""
    main = file.with_name(f"{file.name.replace('-', '_')}.py")
    boot = Path(__file__).parents[2] / "boot.py"
    if not main.exists():
        main.write_text(_SPAWNED_MAIN.format(boot=str(boot), name=name, file=str(file)))
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    _modules["__main__"].__spec__ = ModuleSpec(main.stem, None)


# The pickles call these.


def module_for(name: str) -> ModuleType:
    if name not in _modules:
        _modules[name] = ModuleType(name)
        if name == "__main__" or name not in sys.modules:
            sys.modules[name] = _modules[name]
    return _modules[name]


def globals_for(first: dict[str, Any]) -> dict[str, Any]:
    module = module_for(first["__name__"])
    vars(module).update(first)
    return vars(module)


def with_file(make: Callable[..., CodeType], fields: tuple[Any, ...], file: str) -> CodeType:
    return make(*fields).replace(co_filename=file)


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
