"""Takes a batch of a user's own class apart and together, for frameworks that trace the step."""

from collections import UserDict
from typing import Any

from trainmark.data.batches import attributes

# The names of the attributes that are traced, and the text in the others.
Static = tuple[tuple[str, ...], tuple[tuple[str, str], ...]]


def flatten(batch: Any) -> tuple[tuple[Any, ...], Static]:
    state = attributes(batch)
    if isinstance(batch, UserDict):
        # Its other attributes, such as a tokenizer's encodings, cannot be traced.
        state = {**dict.fromkeys(state), "data": batch.data}
    text = {name: value for name, value in state.items() if isinstance(value, str)}
    traced = {name: value for name, value in state.items() if name not in text}
    items = dict(batch) if isinstance(batch, dict) else None
    return (items, *traced.values()), (tuple(traced), tuple(text.items()))


def unflatten(kind: Any, static: Static, parts: Any) -> Any:
    """Without the class's constructor, which might check or convert what is now only traced."""
    (names, text), (items, *values) = static, parts
    batch = kind.__new__(kind)
    for name, value in (*zip(names, values, strict=True), *text):
        object.__setattr__(batch, name, value)
    for key in items or ():
        batch[key] = items[key]
    return batch
