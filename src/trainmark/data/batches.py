"""A user's batch: arrays nested in tuples, lists, mappings and objects of their own classes."""

import copy
import dataclasses
import functools
from collections import UserDict
from collections.abc import Callable, Mapping
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

# None is an axis that has no one length, as in a ragged tensor.
Shape = tuple[int | None, ...]
# The objects around a value, outermost first.
Owners = tuple[Any, ...]

_PLAIN = frozenset([str, bytes, int, float, bool, type(None)])
_CONTAINERS = (tuple, list, dict, UserDict)
_CODE = (type, ModuleType, Enum, FunctionType, MethodType)


def is_array(value: Any) -> bool:
    kind: Any = type(value)
    return _is_array_class(kind)


@functools.cache
def _is_array_class(kind: type) -> bool:
    if issubclass(kind, Mapping):
        return False
    # Asked of the class, since a nested tensor raises an error for its shape.
    return hasattr(kind, "shape") and (hasattr(kind, "dtype") or hasattr(kind, "__array__"))


def shape_of(array: Any) -> Shape:
    if getattr(array, "is_nested", False) is True:
        return (int(array.size(0)), *[None] * (array.dim() - 1))
    return tuple(array.shape)


def is_column(value: Any) -> bool:
    """A list of strings or numbers, which holds no arrays."""
    return isinstance(value, list | tuple) and _PLAIN.issuperset(map(type, value))


def is_object(value: Any) -> bool:
    """Whether it keeps its parts in attributes."""
    return not isinstance(value, _CONTAINERS)


def attributes(value: Any) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def parts_of(value: Any, owners: Owners = ()) -> Mapping[Any, Any]:
    """By index, key or attribute. Empty for whatever is to be passed on as it is."""
    if type(value) in (tuple, list):
        return {} if is_column(value) else dict(enumerate(value))
    if isinstance(value, dict | UserDict):
        return value
    if isinstance(value, tuple | list):
        names = getattr(value, "_fields", None) or range(len(value))
        return {} if is_column(value) else dict(zip(names, value, strict=True))
    if type(value) in _PLAIN or isinstance(value, _CODE):
        return {}
    is_record = dataclasses.is_dataclass(value) or isinstance(value, Mapping)
    # What an object merely refers to, such as its data set or tokenizer, is no part of the batch.
    if owners and (not (is_record or hasattr(value, "to")) or any(value is o for o in owners)):
        return {}
    return attributes(value) or (value if isinstance(value, Mapping) else {})


def with_parts(value: Any, parts: Mapping[Any, Any]) -> Any:
    """A copy of the same class. The original stays whole, for the loader's next epoch."""
    kind = type(value)
    if kind is dict:
        return dict(parts)
    if isinstance(value, tuple | list):
        return getattr(kind, "_make", kind)(parts.values())
    if isinstance(value, dict | UserDict):
        result = copy.copy(value)
        for key, part in parts.items():
            result[key] = part
            # Some dictionaries have each item as an attribute too.
            if isinstance(value, dict) and key in getattr(result, "__dict__", ()):
                vars(result)[key] = part
        return result
    if not attributes(value):
        return dict(parts)
    result = copy.copy(value)
    for name, part in parts.items():
        # Past a frozen dataclass's guard.
        object.__setattr__(result, name, part)
    return result


def map_parts(function: Callable[[Any, Owners], Any], value: Any, owners: Owners = ()) -> Any:
    parts = parts_of(value, owners)
    if not parts:
        return value
    owners = (*owners, value) if is_object(value) else owners
    return with_parts(value, {key: function(part, owners) for key, part in parts.items()})


def map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    """The result has containers of its own, including lists of strings."""

    def visit(value: Any, owners: Owners) -> Any:
        if is_array(value):
            return function(value)
        result = map_parts(visit, value, owners)
        return value.copy() if result is value and type(value) in (dict, list) else result

    return visit(batch, ())


def copied(batch: Any) -> Any:
    """Other containers around the same arrays."""
    return map_arrays(lambda array: array, batch)
