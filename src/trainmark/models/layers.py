"""The layer vocabulary. Images are height x width x channels; padding is the same on all sides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Conv:
    channels_in: int
    channels_out: int
    kernel: int
    stride: int = 1
    padding: int = 0
    bias: bool = True


@dataclass(frozen=True)
class Dense:
    features_in: int
    features_out: int
    # He suits a layer that feeds a ReLU.
    init: Literal["glorot", "he"] = "glorot"


@dataclass(frozen=True)
class BatchNorm:
    channels: int
    epsilon: float = 1e-5
    # The share of its running statistics that a step keeps.
    keep: float = 0.9


@dataclass(frozen=True)
class MaxPool:
    """Unpadded: a window that would cross the edge is left out."""

    size: int
    stride: int


@dataclass(frozen=True)
class AveragePool:
    """Unpadded: a window that would cross the edge is left out."""

    size: int
    stride: int


@dataclass(frozen=True)
class GlobalAveragePool:
    pass


@dataclass(frozen=True)
class Flatten:
    """Row by row, with the channel changing fastest."""


@dataclass(frozen=True)
class ReLU:
    pass


@dataclass(frozen=True)
class Sigmoid:
    pass


@dataclass(frozen=True)
class Identity:
    pass


@dataclass(frozen=True, init=False)
class Sequential:
    layers: tuple[Layer, ...]

    def __init__(self, *layers: Layer) -> None:
        object.__setattr__(self, "layers", layers)


@dataclass(frozen=True)
class Residual:
    """`body(x) + shortcut(x)`."""

    body: Layer
    shortcut: Layer


Layer = (
    Conv
    | Dense
    | BatchNorm
    | MaxPool
    | AveragePool
    | GlobalAveragePool
    | Flatten
    | ReLU
    | Sigmoid
    | Identity
    | Sequential
    | Residual
)

ROOT = "net"


def children(layer: Layer, path: str) -> list[tuple[Layer, str]]:
    """The layers directly inside `layer`, each with the path that names its weights."""
    match layer:
        case Sequential():
            return [(child, f"{path}/{index}") for index, child in enumerate(layer.layers)]
        case Residual():
            return [(layer.body, f"{path}/body"), (layer.shortcut, f"{path}/shortcut")]
        case _:
            return []
