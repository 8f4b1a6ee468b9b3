"""What a worker can import by name, and what must be sent whole."""

import contextlib
import dis
import functools
import importlib.util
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
    return held_by_name(item) is item


def held_by_name(item: Any) -> Any:
    found: Any = sys.modules.get(item.__module__)
    for part in item.__qualname__.split("."):
        found = getattr(found, part, None)
    return found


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


def imports_of(outer: CodeType, package: str | None) -> set[str]:
    """Names of the modules that it may import, with their packages."""
    names = set()
    for code in within(outer):
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = "." * level.argval + step.argval
                with contextlib.suppress(ImportError):  # It is relative, and in no package.
                    name = importlib.util.resolve_name(name, package)
                    names |= {name, *(f"{name}.{each}" for each in members.argval or ())}
        if {"import_module", "__import__"} & set(code.co_names):
            names |= {each for each in code.co_consts if isinstance(each, str)}
    return {name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1)}


def globals_lookup(function: FunctionType) -> str | None:
    """How it reaches globals that its code does not name, if it does."""
    for code in within(function.__code__):
        steps = {(each.opname, each.argval) for each in dis.get_instructions(code)}
        if steps & {("LOAD_GLOBAL", "globals"), ("LOAD_NAME", "globals")}:
            return "globals()"
        if ("IMPORT_NAME", "__main__") in steps:
            return "import __main__"
        names_itself = steps & {("LOAD_GLOBAL", "__name__"), ("LOAD_CONST", "__main__")}
        if names_itself and "sys" in code.co_names and ("LOAD_ATTR", "modules") in steps:
            return "sys.modules"
    return None


def assigned_globals(outer: CodeType) -> set[str]:
    """Those that its functions assign to."""
    steps = (each for code in within(outer) for each in dis.get_instructions(code))
    return {each.argval for each in steps if each.opname == "STORE_GLOBAL"}
