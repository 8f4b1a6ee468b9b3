"""Four models as a Keras user would write them, for any of its backends."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops, optimizers
from workloads import RESNET20_WIDTHS, WORKLOADS

Einsum = Callable[..., Any]


def conv_bn(x: Any, width: int, kernel: int, stride: int = 1) -> Any:
    x = layers.Conv2D(width, kernel, stride, "same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


def resnet20(images: Any) -> tuple[Any, Any]:
    x = layers.ReLU()(conv_bn(images, 16, 3))
    for width in RESNET20_WIDTHS:
        stride = width // x.shape[-1]
        body = conv_bn(layers.ReLU()(conv_bn(x, width, 3, stride)), width, 3)
        x = layers.ReLU()(body + (conv_bn(x, width, 1, stride) if stride > 1 else x))
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(x)), optimizers.SGD(0.01, 0.9)


def fcn5(images: Any) -> tuple[Any, Any]:
    x = layers.Flatten()(images)
    for width in (2048, 4096, 1024):
        x = layers.Dense(width, "sigmoid")(x)
    return layers.Dense(10)(x), optimizers.SGD(0.05, 0.9)


def word_model(words: Any) -> tuple[Any, Any]:
    x = layers.Embedding(10_000, 256)(words)
    for _ in range(2):
        x = layers.LSTM(256, return_sequences=True)(x)
    return layers.Dense(10_000)(x), optimizers.SGD(0.1, global_clipnorm=5.0)


class Tables(layers.Layer):
    def __init__(self, einsum: Einsum) -> None:
        super().__init__()
        self.einsum = einsum
        self.words = self.add_weight((50_257, 768), "random_normal")
        self.places = self.add_weight((1024, 768), "random_normal")

    def call(self, x: Any, reverse: bool = False) -> Any:
        if reverse:
            return self.einsum("btw,vw->btv", x, self.words)
        return ops.take(self.words, x, axis=0) + self.places[: x.shape[1]]


def gpt2(words: Any, einsum: Einsum) -> tuple[Any, Any]:
    tables = Tables(einsum)
    x = tables(words)
    for _ in range(12):
        normal = layers.LayerNormalization(epsilon=1e-5)(x)
        x += layers.MultiHeadAttention(12, 64)(normal, normal, use_causal_mask=True)
        wide = layers.Dense(3072)(layers.LayerNormalization(epsilon=1e-5)(x))
        x += layers.Dense(768)(ops.gelu(wide, approximate=True))
    logits = tables(layers.LayerNormalization(epsilon=1e-5)(x), reverse=True)
    return logits, optimizers.AdamW(3e-4, 0.1, beta_2=0.95)


def make(name: str, einsum: Einsum = ops.einsum) -> tuple[Any, Any, Any]:
    """The model, its optimizer and its loss."""
    work = WORKLOADS[name]
    inputs = keras.Input(work.shape, dtype=work.batch()[0].dtype.name)
    others = {"resnet20": resnet20, "fcn5": fcn5, "lstm-ptb": word_model}
    outputs, optimizer = gpt2(inputs, einsum) if name == "gpt2" else others[name](inputs)
    model = keras.Model(inputs, outputs)
    assert sum(np.prod(each.shape) for each in model.trainable_variables) == work.parameters
    return model, optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True)
