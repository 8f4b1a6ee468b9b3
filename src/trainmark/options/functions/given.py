"""Models that are given as Python functions, in place of names."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

from trainmark.errors import InputError
from trainmark.models.sending.parcel import SentFunction

_WRAP_IT = (
    'Give a function that returns trainmark layers, or {"model": model, "batch": batch, '
    '"loss": loss}, and do not call it: trainmark.run(function).'
)


def with_functions_captured(models: Any) -> Any:
    """Each function becomes a name that carries it, as it is at this moment."""
    if models is None or isinstance(models, str | os.PathLike):
        return models
    items = _items(models)
    if not any(map(callable, items)):
        return items
    from trainmark.options.functions.capture import capture

    return named_apart([capture(item) if callable(item) else item for item in items])


def named_apart(models: Iterable[str], earlier: Iterable[str] = ()) -> list[str]:
    """A function gets a number if a different one has its name, here or among the earlier."""
    taken = {each: each.fingerprint for each in earlier if isinstance(each, SentFunction)}
    named = []
    for model in models:
        if isinstance(model, SentFunction):
            stem, number = model.partition("#")[0], 1
            while taken.setdefault(model, model.fingerprint) != model.fingerprint:
                number += 1
                model = SentFunction.named(f"{stem}#{number}", model.parcel, model.fingerprint)
        named.append(model)
    return named


def _items(value: Any) -> list[Any]:
    from trainmark.backends.catalog import framework_of
    from trainmark.models.layers import Layer

    is_function = inspect.isroutine(value) or isinstance(value, type | functools.partial)
    if is_function or isinstance(value, str | os.PathLike | int | float):
        return [value]
    kind = type(value).__name__
    may_be_model = not (isinstance(value, list | tuple | Mapping) or hasattr(value, "__wrapped__"))
    if may_be_model and (isinstance(value, Layer) or framework_of(value)):
        raise InputError(f"this {kind} is not a function that makes a model. {_WRAP_IT}")
    if callable(value):
        return [value]
    is_returned = isinstance(value, Mapping) and "model" in value
    if is_returned or not isinstance(value, Iterable):
        raise InputError(f"this {kind} is neither a model's name nor a function. {_WRAP_IT}")
    return [item for part in value for item in _items(part)]
