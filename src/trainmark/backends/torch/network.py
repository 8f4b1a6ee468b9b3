"""A layer tree as `torch.nn` modules."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from trainmark.backends.torch import modules
from trainmark.errors import unhandled
from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer
from trainmark.models.weights import LazyWeights, Weights, tensors

_ATTRIBUTES = {
    "kernel": "weight",
    "table": "weight",
    "bias": "bias",
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
_LSTM_ATTRIBUTES = {
    "input_kernel": "weight_ih",
    "state_kernel": "weight_hh",
    "gate_bias": "bias_ih",
}
# By rank: the order of a kernel's axes that gives the common layout.
_COMMON_AXES = {2: (1, 0), 4: (2, 3, 1, 0)}


class Network(nn.Module):
    def __init__(
        self,
        tree: Layer,
        dtype: torch.dtype = torch.float32,
        padded_vocabulary: Callable[[int], int] = lambda words: words,
    ) -> None:
        """`dtype` is that of the products."""
        super().__init__()
        self._native = partial(_native, dtype=dtype, padded_vocabulary=padded_vocabulary)
        self._names = [tensor.name for tensor in tensors(tree)]
        self._by_path: dict[str, nn.Module] = {}
        self.root = self._lower(tree, ROOT)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.root(inputs)

    def load(self, weights: Weights) -> None:
        for name in self._names:
            self._common_view(name).copy_(torch.from_numpy(weights[name]))

    def export(self) -> Weights:
        return LazyWeights(self._names, lambda name: self._common_view(name).cpu().numpy().copy())

    def _common_view(self, name: str) -> Any:
        path, _, role = name.rpartition("/")
        module = self._by_path[path]
        if role in _LSTM_ATTRIBUTES:
            tensor = module.tensor(_LSTM_ATTRIBUTES[role]).detach()
        else:
            tensor = getattr(module, _ATTRIBUTES[role]).detach()
        return tensor.permute(_COMMON_AXES[tensor.ndim]) if role.endswith("kernel") else tensor

    def _lower(self, layer: Layer, path: str) -> nn.Module:
        inner = {
            child_path.rpartition("/")[2]: self._lower(child, child_path)
            for child, child_path in layers.children(layer, path)
        }
        self._by_path[path] = self._native(layer, path, inner)
        return self._by_path[path]


def _native(
    layer: Layer,
    path: str,
    inner: dict[str, nn.Module],
    dtype: torch.dtype,
    padded_vocabulary: Callable[[int], int],
) -> nn.Module:
    match layer:
        case layers.Conv():
            return nn.Conv2d(
                layer.channels_in,
                layer.channels_out,
                layer.kernel,
                layer.stride,
                layer.padding,
                groups=layer.groups,
                bias=layer.bias,
            )
        case layers.Dense():
            return nn.Linear(layer.features_in, layer.features_out, layer.bias)
        case layers.BatchNorm():
            kind = nn.BatchNorm2d if layer.spatial else nn.BatchNorm1d
            return kind(layer.channels, eps=layer.epsilon, momentum=1 - layer.keep)
        case layers.LayerNorm():
            return nn.LayerNorm(layer.features, layer.epsilon)
        case layers.Dropout():
            return nn.Dropout(layer.rate)
        case layers.MaxPool():
            return nn.MaxPool2d(layer.size, layer.stride, layer.padding)
        case layers.AveragePool():
            return nn.AvgPool2d(layer.size, layer.stride)
        case layers.GlobalAveragePool():
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case layers.Flatten():
            return modules.FlattenChannelsLast()
        case layers.ReLU():
            return nn.ReLU()
        case layers.Sigmoid():
            return nn.Sigmoid()
        case layers.Tanh():
            return nn.Tanh()
        case layers.GELU():
            return nn.GELU("tanh" if layer.approximate else "none")
        case layers.Identity():
            return nn.Identity()
        case layers.Embedding():
            return modules.Embedding(layer.words, layer.width)
        case layers.Positions():
            return modules.Positions(layer.count, layer.width)
        case layers.ClassToken():
            return modules.ClassToken(1, layer.width)
        case layers.FirstPosition():
            return modules.FirstPosition()
        case layers.LSTM():
            return modules.LSTM(layer, layers.is_decoder_cell(path), dtype)
        case layers.Attention():
            return modules.Attention(layer)
        case layers.Sequential():
            for before, module in itertools.pairwise(inner.values()):
                if isinstance(module, nn.ReLU):
                    module.inplace = modules.spares_its_output(before)
            return nn.Sequential(*inner.values())
        case layers.Residual():
            return modules.Residual(**inner)
        case layers.ChannelGate():
            return modules.ChannelGate(**inner)
        case layers.AtLastWord():
            return modules.AtLastWord(**inner)
        case layers.TiedEmbedding():
            words = layer.embedding.words
            return modules.TiedEmbedding(padded_vocabulary(words) - words, dtype, **inner)
        case layers.Translator():
            return modules.Translator(**inner)
        case _:
            raise unhandled(layer)
