"""What a user's loader holds ready. It may be any framework's, so none is imported."""

import gc
import queue
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from multiprocessing.pool import IMapIterator
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

_DEEPEST, _MOST_OBJECTS = 7, 20_000
# A longer list or dictionary holds data.
_LONGEST = 256
# tf.data's AUTOTUNE may hold any number. This is a guess.
_UNBOUNDED = 16


class Queues:
    """Found among all that a started loader refers to, since it may be wrapped in generators."""

    def __init__(self, *roots: object) -> None:
        near = list(_reachable(roots))
        self._plain = [each for each in near if issubclass(type(each), queue.Queue)]
        self._mapped = [each._items for each in near if issubclass(type(each), IMapIterator)]
        known = max(map(_prefetched, near), default=0)
        futures = sum(type(each) is Future for each in near)
        # The most batches that it holds ready.
        self.capacity = max(known, futures)

    def held(self) -> int:
        """Now, in those of its queues that can be asked."""
        return sum(each.qsize() for each in self._plain) + sum(map(len, self._mapped))


def _prefetched(value: Any) -> int:
    kinds = {f"{str(k.__module__).partition('.')[0]}.{k.__name__}" for k in type(value).__mro__}
    if "torch._MultiProcessingDataLoaderIter" in kinds:
        return int(value._num_workers * value._prefetch_factor)
    if "paddle._DataLoaderIterBase" in kinds:
        # Without workers, it still loads ahead in a thread.
        return int(max(1, value._num_workers) * value._prefetch_factor)
    if "tensorflow.DatasetV2" in kinds:
        return _tf_data_prefetched(value)
    if "multiprocessing.Queue" in kinds:
        return int(value._maxsize) if value._maxsize <= _LONGEST else 0
    return int(value.maxsize) if "queue.Queue" in kinds and value.maxsize > 0 else 0


def _tf_data_prefetched(dataset: Any) -> int:
    """In this stage's elements."""
    earlier = max(map(_tf_data_prefetched, dataset._inputs()), default=0)
    if hasattr(dataset, "_batch_size"):
        earlier //= int(dataset._batch_size)
    # A shuffle has a buffer too, but reads one element for each that it gives.
    is_prefetch = type(dataset).__name__ == "_PrefetchDataset"
    size = getattr(dataset, "_buffer_size" if is_prefetch else "_num_parallel_calls", None)
    own = 0 if size is None else int(size)
    return earlier + (own if own >= 0 else _UNBOUNDED)


def _reachable(roots: tuple[object, ...]) -> Iterator[Any]:
    seen, pending = set(map(id, roots)), deque((root, 0) for root in roots)
    while pending and len(seen) < _MOST_OBJECTS:
        value, depth = pending.popleft()
        yield value
        if depth < _DEEPEST and not _is_stage(value):
            fresh = {id(each): each for each in _referents(value) if id(each) not in seen}
            seen.update(fresh)
            pending.extend((each, depth + 1) for each in fresh.values())


def _is_stage(value: Any) -> bool:
    """A tf.data stage has been counted with its inputs, whose elements may be single samples."""
    return any(kind.__name__ == "DatasetV2" for kind in type(value).__mro__)


def _referents(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, type | ModuleType) or (kind is dict and "__builtins__" in value):
        return []
    if kind in (list, tuple, dict, set, deque) and len(value) > _LONGEST:
        return []
    if kind is FunctionType:
        return list(value.__closure__ or ())
    found = gc.get_referents(value)
    if kind is GeneratorType and value.gi_frame:
        names = value.gi_frame.f_globals
        found += [names[name] for name in value.gi_code.co_names if name in names]
    return found
