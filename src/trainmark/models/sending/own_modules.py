"""The user's own modules. A worker imports them, and so must be told what has changed since."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from types import FunctionType
from typing import Any, Literal

from trainmark.errors import InputError
from trainmark.models.sending.fingerprint import Fingerprint, UnsendableError, public_attributes
from trainmark.models.sending.references import attributes, is_users

# A larger value is left to the import, which would otherwise make a second copy of it.
MOST_BYTES = 2**20
_MISSING = object()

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

    @property
    def label(self) -> str:
        return ".".join(filter(None, (self.module, self.holder, self.name)))


def members_of(
    named: set[str], is_imported: Callable[[str], bool], new: NewFingerprint
) -> list[Member]:
    """Of those modules that are the user's, and of the ones that they refer to."""
    found: dict[str, list[Member]] = {}
    named = set(named)
    while waiting := [n for n in named - found.keys() if is_users(n) and is_imported(n)]:
        for module in waiting:
            found[module] = list(_members(module, new, named))
    return [member for module in sorted(found) for member in found[module]]


def _members(module: str, new: NewFingerprint, named: set[str]) -> Iterator[Member]:
    for holder, name, value in _places(module):
        if function := _defined_in(module, value):
            yield Member(module, holder, name, "code", _code_digest(function, new))
            continue
        fingerprint = new(MOST_BYTES)
        try:
            digest = fingerprint.of(value)
        except (UnsendableError, RecursionError):
            if not name.startswith("_"):
                yield Member(module, holder, name, "outline", _outline(value))
            continue
        named |= fingerprint.modules
        # A private flag says that some setting-up is done, and a worker has yet to do it.
        if not (name.startswith("_") and isinstance(value, bool)):
            yield Member(module, holder, name, "value", digest, value)


def _places(module: str) -> Iterator[tuple[str | None, str, Any]]:
    for name, value in public_attributes(attributes(sys.modules[module])).items():
        yield None, name, value
        if issubclass(type(value), type) and (value.__module__, value.__name__) == (module, name):
            for key, member in sorted(vars(value).items()):
                if not key.startswith("_") or _defined_in(module, member):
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


def restore(members: list[Member], new: NewFingerprint) -> None:
    """In a worker: makes the modules what the caller has, or says why it cannot."""
    holders = [_holder(member) for member in members]
    changed = [
        (member, holder)
        for member, holder in zip(members, holders, strict=True)
        if _digest_here(member, _namespace(holder).get(member.name, _MISSING), new) != member.digest
    ]
    for member, holder in changed:
        if member.kind == "code" or holder is None:
            raise InputError(
                f"{member.label} is not what {sys.modules[member.module].__file__} now defines. "
                f"Call importlib.reload({member.module}), or start Python again"
            )
        if member.kind == "outline":
            here = _outline(_namespace(holder).get(member.name, _MISSING))
            raise InputError(
                f"{member.label} is {member.digest} for the caller, but {here} after a fresh "
                "import. Set it inside the function"
            )
        setattr(holder, member.name, member.value)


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
