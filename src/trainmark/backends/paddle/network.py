"""A layer tree as `paddle.nn` layers, on channels-first images."""

from typing import Any, assert_never

import numpy as np
import paddle
from paddle import nn

from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer
from trainmark.models.weights import Weights, tensors

_ATTRIBUTES = {
    "kernel": "weight",
    "bias": "bias",
    "scale": "weight",
    "shift": "bias",
    "mean": "_mean",
    "variance": "_variance",
}


class Residual(nn.Layer):
    def __init__(self, body: nn.Layer, shortcut: nn.Layer) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, inputs: paddle.Tensor) -> paddle.Tensor:
        return self.body(inputs) + self.shortcut(inputs)


class FlattenChannelsLast(nn.Layer):
    def forward(self, inputs: paddle.Tensor) -> paddle.Tensor:
        return inputs.transpose([0, 2, 3, 1]).flatten(1)


class Network(nn.Layer):
    def __init__(self, tree: Layer) -> None:
        super().__init__()
        self._names = [tensor.name for tensor in tensors(tree)]
        self._by_path: dict[str, nn.Layer] = {}
        self.root = self._lower(tree, ROOT)

    def forward(self, inputs: paddle.Tensor) -> paddle.Tensor:
        return self.root(inputs)

    def load(self, weights: Weights) -> None:
        for name in self._names:
            values = weights[name]
            values = values.transpose(3, 2, 0, 1) if values.ndim == 4 else values
            self._tensor(name).set_value(np.ascontiguousarray(values, paddle.get_default_dtype()))

    def export(self) -> Weights:
        native = {name: np.array(self._tensor(name).numpy()) for name in self._names}
        return {
            name: values.transpose(2, 3, 1, 0) if values.ndim == 4 else values
            for name, values in native.items()
        }

    def _tensor(self, name: str) -> Any:
        path, _, role = name.rpartition("/")
        return getattr(self._by_path[path], _ATTRIBUTES[role])

    def _lower(self, layer: Layer, path: str) -> nn.Layer:
        inner = [self._lower(*child) for child in layers.children(layer, path)]
        self._by_path[path] = _native(layer, inner)
        return self._by_path[path]


def _native(layer: Layer, inner: list[nn.Layer]) -> nn.Layer:
    match layer:
        case layers.Conv():
            return nn.Conv2D(
                layer.channels_in,
                layer.channels_out,
                layer.kernel,
                layer.stride,
                layer.padding,
                bias_attr=None if layer.bias else False,
            )
        case layers.Dense():
            return nn.Linear(layer.features_in, layer.features_out)
        case layers.BatchNorm():
            return nn.BatchNorm2D(layer.channels, momentum=layer.keep, epsilon=layer.epsilon)
        case layers.MaxPool():
            return nn.MaxPool2D(layer.size, layer.stride)
        case layers.AveragePool():
            return nn.AvgPool2D(layer.size, layer.stride)
        case layers.GlobalAveragePool():
            return nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten())
        case layers.Flatten():
            return FlattenChannelsLast()
        case layers.ReLU():
            return nn.ReLU()
        case layers.Sigmoid():
            return nn.Sigmoid()
        case layers.Identity():
            return nn.Identity()
        case layers.Sequential():
            return nn.Sequential(*inner)
        case layers.Residual():
            return Residual(*inner)
        case _:
            assert_never(layer)
