"""Batches for TensorFlow, with images decoded in parallel by `tf.data`."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from trainmark.backends import pytrees
from trainmark.backends.feeder import Batches, Feeder, WaitTimer
from trainmark.backends.setup import Setup
from trainmark.data.batches import Owners, is_array, map_parts
from trainmark.data.feeds import PREFETCH, Feed, Loader, Resident, raise_fault

# A dataset, and what turns each of its elements into a batch.
Pipeline = tuple[Any, Callable[..., Any]]
_PROTOCOLS = ("__tf_flatten__", "__tf_tracing_type__", "__attrs_attrs__")


class TensorFlowFeeder(Feeder):
    def __init__(
        self, setup: Setup, waiting: WaitTimer, device: str, computing: Sequence[str] = ()
    ) -> None:
        """Batches go to `device`. `computing` has all that the process trains on, if others."""
        super().__init__(setup, waiting)
        self._device, self._computing = device, computing or [device]

    def to_device(self, values: Any) -> Any:
        with tf.device(self._device):
            return tf.identity(values)

    def place_part(self, value: Any, owners: Owners) -> Any:
        if tf.is_tensor(value) or (is_array(value) and hasattr(value, "__array__")):
            return self.to_device(value)
        return _traceable(value, map_parts(self.place_part, value, owners))

    def arrange(self, inputs: Any) -> Any:
        return tf.cast(inputs, self.setup.weight_dtype) if inputs.dtype.is_floating else inputs

    def load(self, loader: Loader) -> Batches:
        dataset, finish = self._pipeline(loader)
        for element in dataset:
            yield finish(*element)

    def wait(self, batch: Any) -> None:
        # `sync_devices` would also visit the other workers' devices, and fail there.
        for device in self._computing:
            with tf.device(device):
                tf.raw_ops.SyncDevice()
        context.async_wait()

    def for_fit(self, feeds: Sequence[Feed]) -> Pipeline:
        (feed,) = feeds
        dataset, finish = self._pipeline(feed)
        # As one input, since `fit` would take a second and third for labels and weights.
        return dataset.map(lambda *leaves: (leaves,)), lambda element: finish(*element[0])

    def _pipeline(self, feed: Feed) -> Pipeline:
        if isinstance(feed, Loader):
            return self._decoding(feed)
        if isinstance(feed, Resident):
            # A dataset lives on the host, and would send the batch to the device at every step.
            placed = [self.place(batch) for batch in feed.batches]
            return tf.data.Dataset.range(len(placed)).repeat(), lambda index: placed[int(index)]
        # Opened once, since a user's loader may not give the same batches again.
        batches = map(_nested, feed.open())
        first = next(batches)
        elements = map(_leaves, itertools.chain([first], batches))
        dataset = tf.data.Dataset.from_generator(
            lambda: elements, output_signature=tuple(map(_open_spec, _leaves(first)))
        )
        return dataset.prefetch(PREFETCH), lambda *leaves: self.place(_packed_like(first, leaves))

    def _decoding(self, loader: Loader) -> Pipeline:
        def load(step: Any) -> Any:
            images, labels, fault = tf.numpy_function(
                lambda number: loader.load(int(number), None),
                [step],
                [tf.uint8, tf.int64, tf.uint8],
            )
            return (
                tf.ensure_shape(images, loader.shape),
                tf.ensure_shape(labels, loader.shape[:1]),
                tf.ensure_shape(fault, [None]),
            )

        dataset = tf.data.Dataset.counter().map(load, loader.workers, deterministic=True)
        scale, shift = self.to_device(loader.scale), self.to_device(loader.shift)

        def finish(images: Any, labels: Any, fault: Any) -> tuple[Any, Any]:
            if len(fault) > 1:
                raise_fault(fault.numpy())
            with tf.device(self._device):
                return tf.cast(images, tf.float32) * scale + shift, labels

        # Prefetching to a device must be the last stage, and `fit` adds stages of its own.
        if self.setup.mode == "fit":
            return dataset.prefetch(loader.workers), finish
        to_device = tf.data.experimental.prefetch_to_device(self._device, 1)
        return dataset.prefetch(loader.workers - 1).apply(to_device), finish


def _leaves(batch: Any) -> tuple[Any, ...]:
    return tuple(leaf for leaf in tf.nest.flatten(batch) if leaf is not None)


def _packed_like(batch: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return tf.nest.map_structure(lambda leaf: None if leaf is None else next(remaining), batch)


def _open_spec(leaf: Any) -> Any:
    spec = tf.type_spec_from_value(leaf if tf.is_tensor(leaf) else tf.constant(leaf))
    sides = [None] * spec.shape.rank
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(sides, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return type(spec)(sides, spec.dtype)


def _nested(value: Any, owners: Owners = ()) -> Any:
    return value if is_array(value) else _traceable(value, map_parts(_nested, value, owners))


class _Namespace(SimpleNamespace):
    """The built-in class can be given no methods."""


def _traceable(original: Any, value: Any) -> Any:
    """`tf.function` would trace anew for each object that it cannot look into."""
    if value is original or isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return value if _is_made_from_pairs(type(value)) else dict(value)
    if type(value) is SimpleNamespace:
        value = _Namespace(**vars(value))
    kind = type(value)
    # Not by `tf.nest.is_nested`, which remembers its answer for a class.
    if not any(hasattr(kind, name) for name in _PROTOCOLS):
        kind.__tf_flatten__ = lambda self: pytrees.flatten(self)[::-1]
        kind.__tf_unflatten__ = classmethod(pytrees.unflatten)
    return value


@functools.cache
def _is_made_from_pairs(kind: Any) -> bool:
    """As `tf.function` makes the mapping that it traces with."""
    try:
        return list(kind([("key", 0)])) == ["key"]
    except Exception:
        return False
