"""A model's tensors, and their seeded starting values: the same for every framework."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer, Shape

Array = npt.NDArray[Any]
# By "path/role". Kernels are height x width x in x out, or in x out.
Weights = dict[str, Array]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    mean: float = 0.0
    deviation: float = 0.0
    trainable: bool = True


def tensors(layer: Layer, path: str = ROOT) -> Iterator[Tensor]:
    match layer:
        case layers.Conv():
            shape = (layer.kernel, layer.kernel, layer.channels_in, layer.channels_out)
            yield Tensor(f"{path}/kernel", shape, deviation=math.sqrt(2 / math.prod(shape[:3])))
            if layer.bias:
                yield Tensor(f"{path}/bias", (layer.channels_out,))
        case layers.Dense():
            sides = (layer.features_in, layer.features_out)
            fan = layer.features_in if layer.init == "he" else sum(sides)
            yield Tensor(f"{path}/kernel", sides, deviation=math.sqrt(2 / fan))
            yield Tensor(f"{path}/bias", (layer.features_out,))
        case layers.BatchNorm():
            yield Tensor(f"{path}/scale", (layer.channels,), mean=1.0)
            yield Tensor(f"{path}/shift", (layer.channels,))
            yield Tensor(f"{path}/mean", (layer.channels,), trainable=False)
            yield Tensor(f"{path}/variance", (layer.channels,), mean=1.0, trainable=False)
        case _:
            for child, child_path in layers.children(layer, path):
                yield from tensors(child, child_path)


def trainable_names(network: Layer) -> list[str]:
    return [tensor.name for tensor in tensors(network) if tensor.trainable]


def parameter_count(network: Layer) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors(network) if tensor.trainable)


def initial_weights(network: Layer, seed: int) -> Weights:
    """In float32, so that runs in every precision start from exactly the same point."""
    random = np.random.default_rng(seed)
    weights = {}
    for tensor in tensors(network):
        if tensor.deviation:
            values = random.standard_normal(tensor.shape, dtype=np.float32)
            values *= np.float32(tensor.deviation)
        else:
            values = np.full(tensor.shape, tensor.mean, dtype=np.float32)
        weights[tensor.name] = values
    return weights
