"""A layer tree as `torch.nn` modules."""

from typing import Any, assert_never

import torch
from torch import nn

from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer
from trainmark.models.weights import Weights, tensors

_ATTRIBUTES = {
    "kernel": "weight",
    "bias": "bias",
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
# By rank: the order of torch's axes that gives the common layout.
_COMMON_AXES = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.body(inputs) + self.shortcut(inputs)


class FlattenChannelsLast(nn.Module):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs.permute(0, 2, 3, 1).flatten(1)


class Network(nn.Module):
    def __init__(self, tree: Layer) -> None:
        super().__init__()
        self._names = [tensor.name for tensor in tensors(tree)]
        self._by_path: dict[str, nn.Module] = {}
        self.root = self._lower(tree, ROOT)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.root(inputs)

    def load(self, weights: Weights) -> None:
        for name in self._names:
            self._common_view(name).copy_(torch.from_numpy(weights[name]))

    def export(self) -> Weights:
        return {name: self._common_view(name).cpu().numpy().copy() for name in self._names}

    def _common_view(self, name: str) -> Any:
        path, _, role = name.rpartition("/")
        tensor = getattr(self._by_path[path], _ATTRIBUTES[role]).detach()
        return tensor.permute(_COMMON_AXES[tensor.ndim])

    def _lower(self, layer: Layer, path: str) -> nn.Module:
        inner = [self._lower(*child) for child in layers.children(layer, path)]
        self._by_path[path] = _native(layer, inner)
        return self._by_path[path]


def _native(layer: Layer, inner: list[nn.Module]) -> nn.Module:
    match layer:
        case layers.Conv():
            return nn.Conv2d(
                layer.channels_in,
                layer.channels_out,
                layer.kernel,
                layer.stride,
                layer.padding,
                bias=layer.bias,
            )
        case layers.Dense():
            return nn.Linear(layer.features_in, layer.features_out)
        case layers.BatchNorm():
            return nn.BatchNorm2d(layer.channels, eps=layer.epsilon, momentum=1 - layer.keep)
        case layers.MaxPool():
            return nn.MaxPool2d(layer.size, layer.stride)
        case layers.AveragePool():
            return nn.AvgPool2d(layer.size, layer.stride)
        case layers.GlobalAveragePool():
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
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
