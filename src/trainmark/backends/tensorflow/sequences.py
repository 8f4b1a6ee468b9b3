"""Which axis of a batch a Keras model's recurrent and attention layers take for the samples."""

import contextlib
from typing import Any

import keras
import tensorflow as tf

from trainmark.data.batches import map_arrays
from trainmark.models.own import Native

_LAYERS = (
    keras.layers.RNN,
    keras.layers.LSTMCell,
    keras.layers.GRUCell,
    keras.layers.MultiHeadAttention,
)


def is_time_major(native: Native, batch: Any, samples: int) -> bool:
    """Whether the first such layer is given that many. The model is of no more use afterwards."""
    nested: list[Any] = getattr(native.model, "_flatten_layers", list)()
    layers = [each for each in nested if isinstance(each, _LAYERS)]
    seen: list[int | None] = []

    def note(*args: Any, **kwargs: Any) -> None:
        seen.append((*args, *kwargs.values())[0].shape[0])
        raise InterruptedError

    for layer in layers:
        layer.call = note
    if layers:
        with contextlib.suppress(Exception):
            native.run(map_arrays(tf.identity, batch))
    return samples in seen[-1:]
