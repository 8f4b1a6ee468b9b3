"""A walk over all that a value refers to, which gives a digest of it or says what cannot be sent.

A pickle's own bytes would not do. They hold file names, line numbers, addresses and random ids,
and they follow the order of sets.
"""

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
import io
import itertools
import pickle
import re
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from trainmark.models.sending import storages
from trainmark.models.sending.references import (
    attributes,
    globals_lookup,
    globals_of,
    imports_of,
    is_found_by_name,
    is_library_file,
)

CACHED_FUNCTION = type(functools.cache(len))
_ATOMS = frozenset({type(None), bool, int, float, complex, str, type(...)})
_OF_CODE = (
    *("co_name", "co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_code"),
    *("co_exceptiontable", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
)
# A class's place in its file, and what Python adds to it as it is used.
_INCIDENTAL = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}
    | {"__annotations__", "__annotate_func__", "__annotations_cache__", "__module__"}
)
_BUILT_IN_TYPES = frozenset(each for each in vars(types).values() if isinstance(each, type))
_ACCELERATOR = re.compile(r"cuda|gpu|rocm|mps|xpu|tpu", re.IGNORECASE)
_INSIDE = "Make it inside the function, so that each worker has its own"
_SAVE_IT = "Save it to a file, and load that inside the function"
_CLONE_IT = f"{_SAVE_IT}. A slice takes the whole of its tensor along, unless you .clone() it"
_BUILD_IT = "Build the model inside the function"


class UnsendableError(Exception):
    def __init__(self, why: str, way_out: str = _INSIDE) -> None:
        self.why, self.way_out = why, way_out
        # From the function to the culprit: names of variables, attributes and items.
        self.trail: list[str] = []


class TooLargeError(UnsendableError):
    pass


class Fingerprint:
    """`is_imported` says whether a worker gets a module by importing it."""

    def __init__(
        self,
        reducers: Mapping[type, Callable[[Any], Any]],
        is_imported: Callable[[str], bool],
        most_bytes: int,
    ) -> None:
        self._reducers, self._is_imported, self._most_bytes = reducers, is_imported, most_bytes
        self._hash, self.size = hashlib.sha256(), 0
        # Each keeps its object alive, so that no other takes its id.
        self._seen: ChainMap[int, tuple[int, object]] = ChainMap()
        self._count = 0
        # JAX notes the file and line of what it wraps.
        self._wrapped_place = ""
        # Those that it names, which a worker must import.
        self.modules: set[str] = set()
        # The functions and classes that are sent whole.
        self.definitions: list[Any] = []

    def of(self, value: object) -> str:
        self._add(value)
        return self._hash.hexdigest()[:16]

    def _write(self, content: Any) -> None:
        if isinstance(content, str):
            content = content.replace(self._wrapped_place, "").encode(errors="replace")
        size = memoryview(content).nbytes
        self._reserve(size)
        self._hash.update(b"%d:" % size)
        self._hash.update(content)

    def _reserve(self, size: int, keep: bool = True, way_out: str = _SAVE_IT) -> None:
        if self.size + size > self._most_bytes:
            why = f"takes it over the limit of {self._most_bytes >> 20} MiB"
            raise TooLargeError(why, way_out)
        self.size += size * keep

    def _add(self, value: Any, step: str = "") -> None:
        try:
            self._add_value(value)
        except UnsendableError as error:
            error.trail[:0] = [step] if step else []
            raise

    def _add_value(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS:
            self._write(hex(value) if kind is int else ascii(value))
        elif kind in (bytes, bytearray, pickle.PickleBuffer):
            self._write(pickle.PickleBuffer(value).raw())
        elif kind is tuple:
            self._add_items(value)
        elif kind is frozenset:
            self._add_unordered(value)
        elif kind is types.CodeType:
            self._add(_without_place(value))
        elif name := self._imported_name(value):
            self._write(name)
        elif id(value) in self._seen:
            self._write(f"again {self._seen[id(value)][0]}")
        else:
            self._count += 1
            self._seen[id(value)] = self._count, value
            self._add_object(value)

    def _imported_name(self, value: Any) -> str | None:
        if issubclass(type(value), types.ModuleType):
            module = name = attributes(value).get("__name__", "")
        elif issubclass(type(value), type) and value in _BUILT_IN_TYPES:
            return str(value)
        elif issubclass(type(value), type | types.FunctionType) and is_found_by_name(value):
            module, name = value.__module__, f"{value.__module__}.{value.__qualname__}"
        else:
            return None
        if not self._is_imported(module):
            return None
        self.modules.add(module)
        return str(name)

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        self._write(kind.__name__)
        if kind is list:
            self._add_items(value)
        elif kind is dict:
            self._add_pairs(value.items())
        elif kind is set:
            self._add_unordered(value)
        elif wrapped := _wrapped_by_library(value):
            self._add_wrapper(value, wrapped)
        elif kind is types.FunctionType:
            self._add_function(value)
        elif kind is functools.partial:
            self._add((value.func, value.args))
            self._add_named(value.keywords, " ")
        elif issubclass(kind, type):
            self._add_class(value)
        elif issubclass(kind, types.ModuleType):
            self._add_named(public_attributes(attributes(value)), ".")
        elif kind is typing.TypeVar or value is sys.stdout or value is sys.stderr:
            pass
        elif storages.is_typed(value):
            self._add((str(value.dtype), value._untyped_storage))
        elif storages.is_untyped(value):
            self._check_place(value)
            self._reserve(value.nbytes(), keep=False, way_out=_CLONE_IT)
            self._write(storages.memory_of(value))
        else:
            self._check(value)
            self._add_reduced(value)

    def _add_items(self, items: Collection[Any]) -> None:
        self._write(f"{len(items)} items")
        if _ATOMS.issuperset(map(type, items)):
            self._write(ascii(items))
            return
        for position, item in enumerate(items):
            self._add(item, f"[{position}]" if isinstance(items, list) else "")

    def _add_pairs(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        for key, item in pairs:
            self._add(key)
            self._add(item, f"[{key!r:.40}]" if type(key) in _ATOMS else "[...]")
        self._write("end")

    def _add_named(self, values: Mapping[str, Any], mark: str) -> None:
        for name, value in values.items():
            self._add(name)
            self._add(value, f"{mark}{name}")
        self._write("end")

    def _add_unordered(self, items: Iterable[Any]) -> None:
        outer, seen, count, digests = self._hash, self._seen, self._count, []
        for item in items:
            self._hash, self._seen, self._count = hashlib.sha256(), seen.new_child(), count
            digests.append(self.of(item))
        self._hash, self._seen, self._count = outer, seen, count
        self._write(f"set of {sorted(digests)}")

    def _add_function(self, function: types.FunctionType) -> None:
        code, defaults = function.__code__, function.__defaults__ or ()
        self._add(code)
        if (lookup := globals_lookup(function)) and not is_library_file(code.co_filename):
            raise UnsendableError(
                f"uses `{lookup}`, but only the globals that its code names are sent",
                "Name them, or put them in a dict and look them up there",
            )
        self.definitions.append(function)
        self.modules |= imports_of(code, function.__globals__.get("__package__"))
        positional = reversed(code.co_varnames[: code.co_argcount])
        variables = dict(zip(positional, reversed(defaults), strict=False))
        variables |= function.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It has no value yet.
                variables[name] = cell.cell_contents
        self._add_named(variables, " ")
        used = globals_of(function)
        self._add_named({k: v for k, v in used.items() if k not in ("__file__", "__name__")}, " ")
        self._add_named(vars(function), ".")
        # They decide how `--set` is read.
        self._add(tuple(_type_name(each) for each in function.__annotations__.values()))

    def _add_wrapper(self, wrapper: Any, wrapped: types.FunctionType) -> None:
        self._add(wrapped)
        code = getattr(inspect.unwrap(wrapped), "__code__", wrapped.__code__)
        self._wrapped_place = f"{code.co_filename}:{code.co_firstlineno}"
        try:
            if type(wrapper) is CACHED_FUNCTION:
                self._add(wrapper.cache_parameters())
            elif type(wrapper) is types.FunctionType:
                self._add_function(wrapper)
            else:
                self._add_reduced(wrapper)
        except UnsendableError:
            # The library's own variables would mean nothing to the user.
            raise UnsendableError(
                "has a decorator, such as a compiler's, whose state cannot leave this process",
                "Apply the decorator inside the function",
            ) from None

    def _add_class(self, kind: type) -> None:
        self.definitions.append(kind)
        self._add((kind.__name__, type(kind), kind.__bases__))
        members = {k: v for k, v in sorted(vars(kind).items()) if k not in _INCIDENTAL}
        if issubclass(kind, enum.Enum):
            members = {k: v for k, v in members.items() if not k.startswith("_")}
        self._add_named(members, ".")

    def _check(self, value: Any) -> None:
        """Refuses what pickle would quietly turn into something else."""
        kind = type(value)
        if issubclass(kind, io.IOBase) and kind not in (io.BytesIO, io.StringIO):
            raise UnsendableError("is an open file", "Open it inside the function")
        if issubclass(kind, np.memmap) and value.filename:
            raise UnsendableError(
                "is mapped from a file, and a copy in memory would be faster to read",
                "Open it inside the function",
            )
        if kind.__name__ == "EagerParamBase":
            raise UnsendableError(
                "is a Paddle weight, and a copy of one no longer trains", _BUILD_IT
            )
        if issubclass(kind, np.ndarray):
            self._reserve(value.nbytes, keep=False)
        elif hasattr(kind, "shape"):
            self._check_place(value)

    def _check_place(self, value: Any) -> None:
        if _ACCELERATOR.search(place := _place_of(value)):
            raise UnsendableError(
                f"is a tensor on {place}, which belongs to this process",
                "Keep it on the CPU, or make it inside the function. trainmark moves it",
            )

    def _add_reduced(self, value: Any) -> None:
        kind = type(value)
        try:
            reducer = self._reducers.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            raise UnsendableError(_why_not(kind, error)) from None
        if isinstance(reduced, str):
            module = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
            if not self._is_imported(module):
                raise UnsendableError(f"is a {kind.__name__}, which can only be imported")
            self.modules.add(module)
            self._write(f"{module}.{reduced}")
            return
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        if issubclass(kind, set | frozenset):
            arguments = (frozenset(value),)
        self._add((make, arguments))
        if type(state) is dict and all(type(key) is str for key in state):
            self._add_named(state, ".")
        else:
            self._add(state)
        self._add_items(list(items or ()))
        self._add_pairs(pairs or ())


def public_attributes(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sorted(namespace.items()) if not name.startswith("__")}


def _without_place(code: types.CodeType) -> tuple[Any, ...]:
    fields = {name: getattr(code, name, None) for name in _OF_CODE}
    if "__firstlineno__" in code.co_names:  # From Python 3.13, a class's body stores its line.
        steps = [(each.opname, each.argval) for each in dis.get_instructions(code)]
        line = ("STORE_NAME", "__firstlineno__")
        kept = tuple(step for step, after in itertools.pairwise(steps) if after != line)
        fields |= {"co_code": kept, "co_consts": None}
    return tuple(fields.values())


def _wrapped_by_library(value: Any) -> types.FunctionType | None:
    if type(value) is types.FunctionType:
        is_librarys = is_library_file(value.__code__.co_filename)
    else:
        is_librarys = callable(value) and type(value).__module__ != "__main__"
    wrapped = inspect.getattr_static(value, "__wrapped__", None) if is_librarys else None
    return wrapped if type(wrapped) is types.FunctionType else None


def _type_name(annotation: Any) -> str:
    return annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")


def _place_of(tensor: Any) -> str:
    for name in ("place", "device"):
        with contextlib.suppress(Exception):
            return str(getattr(tensor, name))
    return ""


def _why_not(kind: type, error: Exception) -> str:
    name = kind.__name__
    if str(error).startswith("cannot pickle"):
        return (
            f"is {'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}, which cannot leave its process"
        )
    return f"cannot be pickled ({name}: {' '.join(str(error).split()):.200})"
