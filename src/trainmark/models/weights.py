"""A model's tensors, and their seeded starting values: the same for every framework."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from trainmark.models import layers
from trainmark.models.layers import Layer, Shape

Array = npt.NDArray[Any]
# By "path/role". Kernels are height x width x in x out, or in x out.
Weights = Mapping[str, Array]


class LazyWeights(Weights):
    """Fetches a tensor each time that it is asked for, and keeps none. `dict` holds them all."""

    def __init__(self, names: Iterable[str], fetch: Callable[[str], Array]) -> None:
        self._names, self._fetch = dict.fromkeys(names), fetch

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(name)
        return self._fetch(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    mean: float = 0.0
    deviation: float = 0.0
    trainable: bool = True


def tensors(network: Layer) -> Iterator[Tensor]:
    for layer, path in layers.walk(network):
        for tensor in _own_tensors(layer):
            yield replace(tensor, name=f"{path}/{tensor.name}")


def _own_tensors(layer: Layer) -> list[Tensor]:
    match layer:
        case layers.Conv():
            inputs = layer.channels_in // layer.groups
            kernel = _kernel((layer.kernel, layer.kernel, inputs, layer.channels_out), layer.init)
            return [kernel, Tensor("bias", (layer.channels_out,))][: 1 + layer.bias]
        case layers.Dense():
            kernel = _kernel((layer.features_in, layer.features_out), layer.init)
            return [kernel, Tensor("bias", (layer.features_out,))][: 1 + layer.bias]
        case layers.BatchNorm():
            return [
                Tensor("scale", (layer.channels,), mean=1.0),
                Tensor("shift", (layer.channels,)),
                Tensor("mean", (layer.channels,), trainable=False),
                Tensor("variance", (layer.channels,), mean=1.0, trainable=False),
            ]
        case layers.LayerNorm():
            return [
                Tensor("scale", (layer.features,), mean=1.0),
                Tensor("shift", (layer.features,)),
            ]
        case layers.Embedding():
            return [_kernel((layer.words, layer.width), "normal", "table")]
        case layers.Positions():
            return [_kernel((layer.count, layer.width), "normal", "table")]
        case layers.ClassToken():
            return [_kernel((1, layer.width), "normal", "table")]
        case layers.LSTM():
            gates = 4 * layer.units
            return [
                _kernel((layer.features_in, gates), "glorot", "input_kernel"),
                _kernel((layer.units, gates), "glorot", "state_kernel"),
                Tensor("gate_bias", (gates,)),
            ]
        case _:
            return []


def _kernel(shape: Shape, init: layers.Init, role: str = "kernel") -> Tensor:
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
    variance = {"he": 2 / fan_in, "glorot": 2 / (fan_in + fan_out), "normal": 0.02**2}[init]
    return Tensor(role, shape, deviation=math.sqrt(variance))


def trainable_names(network: Layer) -> list[str]:
    return [tensor.name for tensor in tensors(network) if tensor.trainable]


def parameter_count(network: Layer) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors(network) if tensor.trainable)


def initial_weights(network: Layer, seed: int) -> Weights:
    """In float32, so that runs in every precision start from exactly the same point."""
    by_name = {tensor.name: tensor for tensor in tensors(network)}
    stream = _NormalStream([each for each in by_name.values() if each.deviation], seed)

    def make(name: str) -> Array:
        tensor = by_name[name]
        if not tensor.deviation:
            return np.full(tensor.shape, tensor.mean, dtype=np.float32)
        values = stream.draw(tensor)
        values *= np.float32(tensor.deviation)
        return values

    return LazyWeights(by_name, make)


class _NormalStream:
    """One sequence of random numbers, which the tensors take in turn.

    A normal number uses a varying count of bits, so a tensor's place in the sequence is known only
    once those before it have been drawn. Asked for in their order, none is drawn twice.
    """

    def __init__(self, in_order: list[Tensor], seed: int) -> None:
        self._tensors, self._random = in_order, np.random.default_rng(seed)
        self._indices = {tensor.name: index for index, tensor in enumerate(in_order)}
        # The generator's state before each tensor, as far as it is known.
        self._states = [self._random.bit_generator.state]

    def draw(self, tensor: Tensor) -> Array:
        index = self._indices[tensor.name]
        for earlier in range(len(self._states) - 1, index):
            self._draw(earlier)
        return self._draw(index)

    def _draw(self, index: int) -> Array:
        self._random.bit_generator.state = self._states[index]
        values = self._random.standard_normal(self._tensors[index].shape, dtype=np.float32)
        if index + 1 == len(self._states):
            self._states.append(self._random.bit_generator.state)
        return values
