"""On TensorFlow, the train function draws its own batches, and may do so inside a graph."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from trainmark.backends.hooks import Listener
from trainmark.backends.keras.batches import BatchWatcher, samples_in
from trainmark.backends.view import leaves


class TensorFlowBatchWatcher(BatchWatcher):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._watched_types: set[type] = set()
        # Only while the train function runs.
        self._drawing_thread: int | None = None
        self._singly = True
        # Batches, samples and unsized batches that graphs have drawn. It is on the CPU, so that
        # reading it waits for no GPU.
        self._in_graphs: Any = None
        self._last_read = [0, 0, 0]

    def call(self, function: Callable[..., Any], model: Any, *arguments: Any) -> tuple[Any, Any]:
        (iterator,) = arguments
        if not hasattr(iterator, "get_next_as_optional"):
            return super().call(function, model, iterator)
        if type(iterator) not in self._watched_types:
            self._watched_types.add(type(iterator))
            self._watch(type(iterator), "get_next", self._noted_batch)
            self._watch(type(iterator), "get_next_as_optional", self._noted_optional)
        self._drawing_thread, self._singly = threading.get_ident(), model.steps_per_execution == 1
        try:
            logs = function(iterator)
        finally:
            self._drawing_thread = None
        if self._in_graphs is not None:
            self._read()
        return logs, logs

    def _watch(self, kind: Any, name: str, noted: Callable[[Any], Any]) -> None:
        draw = getattr(kind, name)

        @functools.wraps(draw)
        def drawing(iterator: Any, *arguments: Any, **keywords: Any) -> Any:
            if self._drawing_thread != threading.get_ident():
                return draw(iterator, *arguments, **keywords)
            # A distributed iterator draws from others in its turn.
            thread, self._drawing_thread, start = self._drawing_thread, None, self._now()
            try:
                drawn = draw(iterator, *arguments, **keywords)
            finally:
                self._drawing_thread = thread
            if tf.executing_eagerly():
                self._waited_since(start)
            return noted(drawn)

        setattr(kind, name, drawing)

    def _noted_batch(self, batch: Any) -> Any:
        if tf.executing_eagerly():
            self._guarded(self._note, batch)
        else:
            self._guarded(self._count_in_graph, lambda: _counts_in_graph(batch))
        return batch

    def _noted_optional(self, optional: Any) -> Any:
        if not tf.executing_eagerly():
            self._guarded(self._count_in_graph, lambda: _optional_counts_in_graph(optional))
        elif self._singly:
            return _NotedOptional(optional, self._noted_batch)
        elif optional.has_value():
            self._noted_batch(optional.get_value())
        return optional

    def _note(self, batch: Any, model: Any = None) -> None:
        # The usual batch, at a fraction of the cost.
        if type(batch) is tuple and all(type(each) is EagerTensor for each in batch):
            lengths = {each._shape_tuple()[:1] for each in batch} - {()}
            self._add(lengths.pop()[0] if len(lengths) == 1 else 0)
        else:
            self._add(sum(map(samples_in, _by_replica(batch))))

    def _count_in_graph(self, counts: Callable[[], Any]) -> None:
        if self._in_graphs is None:
            # Not `tf.Variable`, which a strategy's scope would mirror.
            with tf.init_scope(), tf.device("CPU:0"):
                self._in_graphs = ResourceVariable([0, 0, 0], dtype=tf.int64, trainable=False)
        self._in_graphs.assign_add(counts(), read_value=False)

    def _read(self) -> None:
        before, self._last_read = self._last_read, self._in_graphs.numpy().tolist()
        batches, samples, unsized = (a - b for a, b in zip(self._last_read, before, strict=True))
        self.batches += batches
        self.samples += samples
        self.unsized += unsized


class _NotedOptional:
    """Asking for the value ourselves would cost two more operations in each step."""

    def __init__(self, optional: Any, noted: Callable[[Any], Any]) -> None:
        self._optional, self._noted, self.has_value = optional, noted, optional.has_value

    def get_value(self) -> Any:
        return self._noted(self._optional.get_value())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optional, name)


def _by_replica(batch: Any) -> list[Any]:
    parts = [
        each.values if isinstance(each, tf.distribute.DistributedValues) else (each,)
        for each in leaves(batch)
    ]
    return list(zip(*parts, strict=False))


def _optional_counts_in_graph(optional: Any) -> Any:
    return tf.cond(
        optional.has_value(),
        lambda: _counts_in_graph(optional.get_value()),
        lambda: tf.zeros(3, tf.int64),
    )


def _counts_in_graph(batch: Any) -> Any:
    samples = sum(map(_samples_in_graph, _by_replica(batch)))
    return tf.stack([1, samples, tf.cast(tf.equal(samples, 0), tf.int64)])


def _samples_in_graph(arrays: Any) -> Any:
    shaped = [each for each in arrays if getattr(each, "shape", None) is not None]
    lengths = [
        each.nrows(tf.int64)
        if isinstance(each, tf.RaggedTensor)
        # The 0 stands in for a scalar's length, where the rank is not known beforehand.
        else tf.concat([tf.shape(each, tf.int64), [0]], 0)[0]
        for each in shaped
        if each.shape.rank != 0
    ]
    if not lengths:
        return tf.constant(0, tf.int64)
    return lengths[0] * tf.cast(tf.reduce_min(lengths) == tf.reduce_max(lengths), tf.int64)
