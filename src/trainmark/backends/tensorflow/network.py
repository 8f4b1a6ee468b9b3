"""A layer tree as a functional Keras model."""

from typing import Any, assert_never

import keras
import numpy as np
import tensorflow as tf

from trainmark.backends.base import Setup
from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer
from trainmark.models.weights import Weights, tensors

_ATTRIBUTES = {
    "kernel": "kernel",
    "bias": "bias",
    "scale": "gamma",
    "shift": "beta",
    "mean": "moving_mean",
    "variance": "moving_variance",
}


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Keras 3 spells normalisation out in a dozen operations; TensorFlow has one kernel for it."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs,
            self.gamma.value,
            self.beta.value,
            self.moving_mean.value,
            self.moving_variance.value,
            epsilon=self.epsilon,
            is_training=bool(training),
            exponential_avg_factor=1 - self.momentum,
        )
        if training:
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
        return outputs


class Network:
    def __init__(self, setup: Setup) -> None:
        # The fused kernel has no float64, and XLA does its own fusing.
        self.fuses_norms = setup.tuning and setup.precision != "fp64" and not setup.compiled
        self._names = [tensor.name for tensor in tensors(setup.network)]
        self._by_path: dict[str, Any] = {}
        self.inputs = keras.Input(setup.input_shape, dtype=setup.weight_dtype)
        self.logits = self._apply(setup.network, self.inputs, ROOT)

    def load(self, weights: Weights) -> None:
        for name in self._names:
            variable = self._variable(name)
            variable.assign(weights[name].astype(variable.dtype))

    def export(self) -> Weights:
        return {name: np.array(self._variable(name).numpy()) for name in self._names}

    def _variable(self, name: str) -> Any:
        path, _, role = name.rpartition("/")
        return getattr(self._by_path[path], _ATTRIBUTES[role])

    def _apply(self, layer: Layer, inputs: Any, path: str) -> Any:
        native: Any
        match layer:
            case layers.Conv():
                # Keras's "same" pads unevenly at stride 2, so it serves only at stride 1.
                same = layer.stride == 1 and 2 * layer.padding == layer.kernel - 1
                if layer.padding and not same:
                    inputs = keras.layers.ZeroPadding2D(layer.padding)(inputs)
                native = keras.layers.Conv2D(
                    layer.channels_out,
                    layer.kernel,
                    layer.stride,
                    "same" if same else "valid",
                    use_bias=layer.bias,
                    kernel_initializer="zeros",
                )
            case layers.Dense():
                native = keras.layers.Dense(layer.features_out, kernel_initializer="zeros")
            case layers.BatchNorm():
                kind = (
                    FusedBatchNormalization if self.fuses_norms else keras.layers.BatchNormalization
                )
                native = kind(momentum=layer.keep, epsilon=layer.epsilon)
            case layers.MaxPool():
                native = keras.layers.MaxPooling2D(layer.size, layer.stride)
            case layers.AveragePool():
                native = keras.layers.AveragePooling2D(layer.size, layer.stride)
            case layers.GlobalAveragePool():
                native = keras.layers.GlobalAveragePooling2D()
            case layers.Flatten():
                native = keras.layers.Flatten()
            case layers.ReLU():
                native = keras.layers.ReLU()
            case layers.Sigmoid():
                native = keras.layers.Activation("sigmoid")
            case layers.Identity() | layers.Sequential():
                for child, child_path in layers.children(layer, path):
                    inputs = self._apply(child, inputs, child_path)
                return inputs
            case layers.Residual():
                branches = layers.children(layer, path)
                return keras.layers.add([self._apply(b, inputs, name) for b, name in branches])
            case _:
                assert_never(layer)
        self._by_path[path] = native
        return native(inputs)
