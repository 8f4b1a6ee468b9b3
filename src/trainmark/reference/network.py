"""What each layer means, in training."""

import functools
from typing import assert_never

import numpy as np

from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer
from trainmark.models.weights import Array, Weights
from trainmark.reference.autodiff import Value, stack


class ForwardPass:
    """Updates the running means in `weights` as it goes."""

    def __init__(self, parameters: dict[str, Value], weights: Weights) -> None:
        self._parameters, self._weights = parameters, weights

    def apply(self, layer: Layer, inputs: Value, path: str = ROOT) -> Value:
        def parameter(role: str) -> Value:
            return self._parameters[f"{path}/{role}"]

        match layer:
            case layers.Conv():
                outputs = _convolve(layer, inputs, parameter("kernel"))
                return outputs + parameter("bias") if layer.bias else outputs
            case layers.Dense():
                return inputs @ parameter("kernel") + parameter("bias")
            case layers.BatchNorm():
                mean = inputs.mean((0, 1, 2))
                self._weights[f"{path}/mean"] *= layer.keep
                self._weights[f"{path}/mean"] += (1 - layer.keep) * mean.data.ravel()
                centred = inputs - mean
                normal = centred * ((centred**2).mean((0, 1, 2)) + layer.epsilon) ** -0.5
                return normal * parameter("scale") + parameter("shift")
            case layers.MaxPool():
                return functools.reduce(Value.maximum, _shifts(inputs, layer.size, layer.stride))
            case layers.AveragePool():
                total = functools.reduce(Value.__add__, _shifts(inputs, layer.size, layer.stride))
                return total * layer.size**-2
            case layers.GlobalAveragePool():
                return inputs.mean((1, 2)).reshape(inputs.shape[0], -1)
            case layers.Flatten():
                return inputs.reshape(inputs.shape[0], -1)
            case layers.ReLU():
                return Value(0.0).maximum(inputs)
            case layers.Sigmoid():
                return (inputs * 0.5).tanh() * 0.5 + 0.5
            case layers.Identity() | layers.Sequential():
                for child, child_path in layers.children(layer, path):
                    inputs = self.apply(child, inputs, child_path)
                return inputs
            case layers.Residual():
                body, shortcut = layers.children(layer, path)
                return self.apply(body[0], inputs, body[1]) + self.apply(
                    shortcut[0], inputs, shortcut[1]
                )
            case _:
                assert_never(layer)


def cross_entropy(logits: Value, labels: Array) -> Value:
    shifted = logits - Value(logits.data.max(-1, keepdims=True))
    log_chances = shifted - shifted.exp().sum(-1).log()
    return log_chances[np.arange(len(labels)), labels].mean() * -1.0


def _convolve(layer: layers.Conv, images: Value, kernel: Value) -> Value:
    edge = (layer.padding, layer.padding)
    padded = images.pad([(0, 0), edge, edge, (0, 0)])
    patches = stack(_shifts(padded, layer.kernel, layer.stride), axis=3)
    taps = kernel.reshape(-1, layer.channels_out)
    return (patches.reshape(-1, taps.shape[0]) @ taps).reshape(*patches.shape[:3], -1)


def _shifts(images: Value, size: int, stride: int) -> list[Value]:
    """For each cell of a sliding window, the pixels that it passes over."""
    rows, columns = (side - size + 1 for side in images.shape[1:3])
    return [
        images[:, row : row + rows : stride, column : column + columns : stride]
        for row in range(size)
        for column in range(size)
    ]
