"""Stands in for a step function, and still has what a script may ask of the real one."""

import functools
import inspect
import operator
import weakref
from collections.abc import Callable, Mapping
from typing import Any

# Makes the call: it is given the real function, the arguments and the keywords.
Caller = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_FUNCTIONS: "weakref.WeakSet[Any]" = weakref.WeakSet()


class _StandIn:
    """For an object, such as the result of `jax.jit`."""

    def __init__(self, real: Any, call: Caller, replaced: Mapping[str, object]) -> None:
        vars(self).update(replaced, __wrapped__=real, _trainmark_call=call)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._trainmark_call(self.__wrapped__, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        if instance is None or bind is None:
            return self
        return _StandIn(bind(self.__wrapped__, instance, owner), self._trainmark_call, {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy is the real one, since the counter cannot leave this process."""
        return operator.getitem, ([self.__wrapped__], 0)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)


def stand_in(real: Any, call: Caller, replaced: Mapping[str, object]) -> Any:
    """A function's stand-in is a function, so that it pickles and binds as one."""
    if not inspect.isfunction(real):
        return _StandIn(real, call, replaced)

    @functools.wraps(real)
    def function(*arguments: Any, **keywords: Any) -> Any:
        return call(real, arguments, keywords)

    vars(function).update(replaced)
    _FUNCTIONS.add(function)
    return function


def is_stand_in(value: object) -> bool:
    return type(value) is _StandIn or (inspect.isfunction(value) and value in _FUNCTIONS)


def leads_to_stand_in(value: Any) -> bool:
    """Through partial applications, bound methods and decorators."""
    for _ in range(16):
        if value is None or is_stand_in(value):
            break
        if isinstance(value, functools.partial):
            value = value.func
        else:
            value = (
                value.__func__ if inspect.ismethod(value) else getattr(value, "__wrapped__", None)
            )
    return is_stand_in(value)
