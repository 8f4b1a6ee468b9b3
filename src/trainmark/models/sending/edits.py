"""Code in the caller's memory that is no longer what its file says."""

import contextlib
import importlib.util
import inspect
import marshal
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from trainmark.models.sending.fingerprint import UnsendableError
from trainmark.models.sending.references import attributes, held_by_name, within

Digest = Callable[[object], str]
_PYC_HEADER_BYTES = 16
# Each module's code when it was first sent. A reload gives it a new spec.
_imported: dict[str, tuple[ModuleSpec, CodeType]] = {}


class StaleError(Exception):
    pass


def reload_advice(module: str) -> str:
    return (
        f"Call importlib.reload({module}) and run any `from {module} import ...` again, "
        "or start Python again"
    )


def code_of(module: str, digest: Digest) -> CodeType | None:
    """What an import would run now, if it has a source file. Refuses one that has been edited."""
    spec = attributes(sys.modules[module]).get("__spec__")
    if not (spec and type(spec.loader) is SourceFileLoader):
        return None
    # First, since `get_code` brings the cache up to date.
    if _imported.get(module, (None,))[0] is not spec and (cached := _cached_code(spec)):
        _imported[module] = spec, cached
    code = None
    with contextlib.suppress(SyntaxError):
        code = spec.loader.get_code(spec.name)
    if code and _imported.get(module, (None,))[0] is not spec:
        _imported[module] = spec, code
    if not code or digest(code) != digest(_imported[module][1]):
        raise StaleError(
            f"{spec.origin} has been edited since it was imported. {reload_advice(module)}"
        )
    return code


def _cached_code(spec: ModuleSpec) -> CodeType | None:
    """Only from a cache that an import by this process would have written."""
    if sys.dont_write_bytecode or not spec.cached:
        return None
    with contextlib.suppress(OSError, EOFError, ValueError):
        file = Path(spec.cached)
        content = file.read_bytes()
        if os.access(file.parent, os.W_OK) and content.startswith(importlib.util.MAGIC_NUMBER):
            code: CodeType = marshal.loads(content[_PYC_HEADER_BYTES:])
            return code
    return None


def check_current(item: Any, code: CodeType | None, digest: Digest) -> None:
    """Refuses a function or a class from before a reload of its module, whose code that is."""
    if _is_replaced(item, digest) or (code and _is_gone(item, code, digest)):
        module = item.__module__
        raise StaleError(
            f"it uses {module}.{item.__qualname__} as that was before {module} was reloaded. Run "
            f"`from {module} import ...` again, or reload the module that has that line, and make "
            "again what you made with it"
        )


def _is_replaced(item: Any, digest: Digest) -> bool:
    """By a later definition. What a decorator or the user has put there is another matter."""
    now = held_by_name(item)
    if isinstance(item, type):
        return isinstance(now, type) and item not in now.__mro__ and _place(now) == _place(item)
    now, item = inspect.unwrap(now), inspect.unwrap(item)
    if not (type(now) is type(item) is FunctionType and _place(now) == _place(item)):
        return False
    if now is item or item.__name__ == "_":  # Those of `singledispatch` share that name.
        return False
    # IPython's autoreload brings the old one up to date.
    with contextlib.suppress(UnsendableError):
        return (
            len({digest((f.__code__, f.__defaults__, f.__kwdefaults__)) for f in (now, item)}) > 1
        )
    return True


def _place(item: Any) -> tuple[str, str]:
    return item.__module__, item.__qualname__


def _is_gone(item: Any, code: CodeType, digest: Digest) -> bool:
    if type(item) is not FunctionType or item.__code__.co_filename != code.co_filename:
        return False
    namesakes = (each for each in within(code) if each.co_name == item.__code__.co_name)
    return digest(item.__code__) not in map(digest, namesakes)
