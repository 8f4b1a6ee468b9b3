"""The user's own modules. A worker imports them, and so must be told what has changed since."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any, Literal

from trainmark.errors import InputError
from trainmark.models.sending.edits import check_current, code_of, reload_advice
from trainmark.models.sending.fingerprint import Fingerprint, UnsendableError, public_attributes
from trainmark.models.sending.references import assigned_globals, attributes, imports_of, is_users
from trainmark.schema.redaction import is_secret_name, redact

# A larger value is left to the import, which would otherwise make a second copy of it.
MOST_BYTES = 2**20
_MISSING = object()
_DATA = (type(None), bool, int, float, str, tuple, list, dict)
_SHORT = re.compile(r"[\w.:+-]{1,24}", re.ASCII)

NewFingerprint = Callable[[int], Fingerprint]


@dataclass(frozen=True)
class Member:
    """A global of a module, or an attribute of one of its classes, as the caller has it."""

    module: str
    holder: str | None
    name: str
    # A `value` is sent. The others are only checked: code by its digest, and the rest by its type.
    kind: Literal["value", "code", "outline"]
    digest: str
    value: Any = None
    # The module's own note of some setting-up, which a worker has yet to do. It is never set there.
    is_state: bool = False

    @property
    def label(self) -> str:
        return ".".join(filter(None, (self.module, self.holder, self.name)))


def members_of(
    walk: Fingerprint, is_imported: Callable[[str], bool], new: NewFingerprint
) -> list[Member]:
    """Of the user's modules that the walk has met, and of the ones that they refer to."""

    def digest(value: object) -> str:
        return new(sys.maxsize).of(value)

    def is_own(module: str) -> bool:
        return is_users(module) and is_imported(module)

    code = functools.cache(lambda module: code_of(module, digest))
    found: dict[str, list[Member]] = {}
    while waiting := sorted(filter(is_own, walk.modules - found.keys())):
        for module in waiting:
            found[module] = list(_members(module, code(module), new, walk))
    for item in walk.definitions:
        if isinstance(item.__module__, str) and is_own(item.__module__):
            check_current(item, code(item.__module__), digest)
    return [member for module in sorted(found) for member in found[module]]


def _members(
    module: str, code: CodeType | None, new: NewFingerprint, walk: Fingerprint
) -> Iterator[Member]:
    """Adds what they refer to to the walk."""
    package = attributes(sys.modules[module]).get("__package__")
    walk.modules |= imports_of(code, package) if code else set()
    assigned = assigned_globals(code) if code else set()
    for holder, name, value in _places(module, code):
        if function := _defined_in(module, value):
            walk.modules |= imports_of(function.__code__, package)
            yield Member(module, holder, name, "code", _code_digest(function, new))
            continue
        fingerprint, is_private = new(MOST_BYTES), name.startswith("_")
        try:
            digest = fingerprint.of(value)
        except (UnsendableError, RecursionError):
            yield Member(module, holder, name, "outline", _outline(value), is_state=is_private)
            continue
        walk.modules |= fingerprint.modules
        walk.definitions += fingerprint.definitions
        is_flag = is_private and isinstance(value, bool) and not holder and name in assigned
        yield Member(module, holder, name, "value", digest, value, is_state=is_flag)


def _places(module: str, code: CodeType | None) -> Iterator[tuple[str | None, str, Any]]:
    for name, value in public_attributes(attributes(sys.modules[module])).items():
        is_definition = issubclass(type(value), type | FunctionType)
        is_own = is_definition and (value.__module__, value.__name__) == (module, name)
        if is_own and code and name not in code.co_names:
            continue  # A reload leaves behind what the file no longer defines.
        yield None, name, value
        if is_own and isinstance(value, type):
            for key, member in sorted(vars(value).items()):
                is_data = type(member) in _DATA and not key.endswith("_")
                if not key.startswith("_") or is_data or _defined_in(module, member):
                    yield name, key, member


def _defined_in(module: str, value: Any) -> FunctionType | None:
    """The function under its decorators, if the module's file has it."""
    value = value.fget if type(value) is property else value
    for _ in range(100):
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        if type(value) in (staticmethod, classmethod):
            wrapped = value.__func__
        if wrapped is None:
            break
        value = wrapped
    file = attributes(sys.modules[module]).get("__file__")
    return value if type(value) is FunctionType and value.__code__.co_filename == file else None


def _code_digest(function: FunctionType, new: NewFingerprint) -> str:
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    numbers = tuple(each for each in defaults if type(each) in (int, float, bool))
    return new(sys.maxsize).of((function.__code__, numbers))


def _outline(value: Any) -> str:
    if value is _MISSING:
        return "not there"
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    size = f" of {len(value):,} items" if type(value) in (list, tuple, dict) else ""
    return f"a {type(value).__name__}{size}" + (f" of shape {tuple(shape)}" if shape else "")


def restore(members: list[Member], new: NewFingerprint) -> list[str]:
    """In a worker: makes the modules what the caller has, or says why it cannot. Gives warnings."""
    holders = [_holder(member) for member in members]
    changed = [
        (member, holder)
        for member, holder in zip(members, holders, strict=True)
        if _digest_here(member, _namespace(holder).get(member.name, _MISSING), new) != member.digest
    ]
    replaced, kept = [], []
    for member, holder in changed:
        fresh = _namespace(holder).get(member.name, _MISSING)
        if member.is_state:
            kept.append(_difference(member, fresh))
            continue
        if member.kind == "code" or holder is None:
            raise InputError(
                f"{member.label} is not what {sys.modules[member.module].__file__} now defines. "
                + reload_advice(member.module)
            )
        if member.kind == "outline":
            raise InputError(
                f"{member.label} is {member.digest} for the caller, but {_outline(fresh)} after "
                "a fresh import. Set it inside the function"
            )
        replaced.append(_difference(member, fresh))
        setattr(holder, member.name, member.value)
    warnings = {
        "the caller's values replaced those of the worker's own import: {}. If a worker should "
        "work one out for itself, do that inside the function, or give FILE.py:FUNCTION": replaced,
        "the worker kept the values of its own import, since these look like a module's private "
        "state: {}. If one is a setting, set it inside the function": kept,
    }
    return [text.format(", ".join(names)) for text, names in warnings.items() if names]


def _difference(member: Member, fresh: Any) -> str:
    if member.kind == "value" and fresh is not _MISSING and not is_secret_name(member.name):
        with contextlib.suppress(Exception):  # The user's own `__str__`.
            values = str(member.value), str(fresh)
            if all(_SHORT.fullmatch(each) and redact(each) == each for each in values):
                return f"{member.label} ({values[0]} for the caller, {values[1]} on import)"
    return member.label


def _holder(member: Member) -> Any:
    module = import_module(member.module)
    return getattr(module, member.holder, None) if member.holder else module


def _namespace(holder: Any) -> Mapping[str, Any]:
    return vars(holder) if holder is not None else {}


def _digest_here(member: Member, value: Any, new: NewFingerprint) -> str | None:
    if member.kind == "outline":
        return _outline(value)
    if member.kind == "code":
        function = _defined_in(member.module, value)
        return _code_digest(function, new) if function else None
    try:
        return None if value is _MISSING else new(MOST_BYTES).of(value)
    except (UnsendableError, RecursionError):
        return None
