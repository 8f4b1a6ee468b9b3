"""What a worker can import by name, and what must be sent whole."""

import dis
import functools
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
# Libraries, even where they are run from their source.
_LIBRARIES = ("trainmark", "numpy", "torch", "tensorflow", "keras", "jax", "paddle")
# The body of a class reads globals with LOAD_NAME.
_USES_OF_GLOBALS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")


def attributes(module: ModuleType) -> dict[str, Any]:
    """Not `vars`, which would wake a lazy module."""
    found: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return found


def is_users(name: str) -> bool:
    """Whether a module of that name is loaded, and is not an installed one."""
    module = sys.modules.get(name)
    if not issubclass(type(module), ModuleType) or name.partition(".")[0] in _LIBRARIES:
        return False
    assert module is not None
    known = attributes(module)
    # A folder without `__init__.py` has only a path.
    place = known.get("__file__") or next(iter(known.get("__path__") or ()), None)
    return isinstance(place, str) and not _is_installed(place)


def is_library_file(file: str) -> bool:
    return Path(file).is_file() and _is_installed(file)


@functools.cache
def _is_installed(place: str) -> bool:
    in_site = {"site-packages", "dist-packages"} & set(Path(place).parts)
    return bool(in_site) or Path(place).resolve().is_relative_to(_STANDARD_LIBRARY)


def is_found_by_name(item: Any) -> bool:
    """Whether a function or a class is what its module has under its name."""
    found: Any = sys.modules.get(item.__module__)
    for part in item.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is item


def within(code: CodeType) -> Iterator[CodeType]:
    """It, and the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from within(constant)


def globals_of(function: FunctionType) -> dict[str, Any]:
    names = {
        each.argval
        for code in within(function.__code__)
        for each in dis.get_instructions(code)
        if each.opname in _USES_OF_GLOBALS
    }
    return {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }


def imports_of(function: FunctionType) -> set[str]:
    """The modules that its own body imports."""
    return {
        each.argval
        for code in within(function.__code__)
        for each in dis.get_instructions(code)
        if each.opname == "IMPORT_NAME"
    }
