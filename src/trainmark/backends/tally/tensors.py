"""What the tensors that go in and out of a model's call say of its batch."""

import functools
import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from trainmark.data.batch_layout import Layout
from trainmark.data.batches import is_array, parts_of

PLAIN = frozenset([type(None), bool, int, float, str])
_MOST_PARTS, _DEEPEST = 8, 3


def tensors_in(value: Any, depth: int = 0) -> list[Any]:
    if is_array(value):
        return [value]
    found = []
    if depth < _DEEPEST and type(value) not in PLAIN:
        for part in itertools.islice(parts_of(value).values(), _MOST_PARTS):
            found += tensors_in(part, depth + 1)
    return found


@functools.cache
def _is_integer(dtype: object) -> bool:
    return "int" in str(dtype).lower()


def is_unbatched(layout: Layout, first: Any, outputs: Sequence[Any]) -> bool:
    """As for one vector or one image, or where the outputs have another number of rows."""
    shape = next((part.shape for part in layout if part.kind == "array" and part.shape), ())
    if not (shape and shape[0]) or (len(shape) == 1 and not _is_integer(first.dtype)):
        return True
    rows = [
        each.shape[0] for each in outputs if not getattr(each, "is_nested", False) and each.shape
    ]
    # A loss may have one row.
    return bool(set(rows) - {1}) and all(each % shape[0] for each in rows)


def mask_positions(layers: Sequence[Any]) -> dict[int, str]:
    """The masks among the parameters of the outermost `forward` that is not a mere wrapper's."""
    forwards = (inspect.getattr_static(type(layer), "forward", None) for layer in layers)
    functions = (inspect.unwrap(each) for each in forwards if inspect.isfunction(each))
    named = (inspect.getfullargspec(each).args[1:] for each in functions)
    return {n: name for n, name in enumerate(next(filter(None, named), ())) if "mask" in name}


def tokens_of(
    given: Mapping[Any, Any], first: Any, outputs: Sequence[Any], padding: int | None
) -> Any:
    """Only where it is plain that the model reads text."""
    if not _is_integer(first.dtype) and given.get(0) is first and "input_ids" not in given:
        return None
    named = given if is_array(given.get(0, first)) else parts_of(given[0])
    ids, mask = (
        named.get("input_ids", first),
        given.get("attention_mask", named.get("attention_mask")),
    )
    if not is_array(ids) or getattr(ids, "is_nested", False) or len(ids.shape) != 2:
        return None
    if not _is_integer(ids.dtype):
        return None
    if mask is not None:
        return mask.count_nonzero() if is_array(mask) and mask.shape == ids.shape else None
    # Another mask may as well mark the padding as the tokens.
    others = (each for name, each in (*given.items(), *named.items()) if "mask" in str(name))
    if any(is_array(each) and each.shape == ids.shape for each in others):
        return None
    if "input_ids" in named:
        return ids.shape[0] * ids.shape[1]
    by_position = (tuple(ids.shape), (ids.shape[0] * ids.shape[1],))
    if ids.shape[1] == 1 or not any(tuple(each.shape[:-1]) in by_position for each in outputs):
        return None
    return ids.shape[0] * ids.shape[1] if padding is None else (ids != padding).sum()
