"""A named model: its layers, and the recipe that it is trained with."""

from collections.abc import Callable
from dataclasses import dataclass

from trainmark.models.layers import Layer, Shape


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    summary: str
    # From the shape of one input and the number of classes.
    build: Callable[[Shape, int], Layer]
    input_shape: Shape
    classes: int = 10
    # Samples in an epoch of synthetic data: the size of the model's usual data set.
    epoch_size: int
    optimizer: str
    lr: float
    cpu_batch_size: int
    gpu_batch_size: int
    # Raise it with any change to the work that a step does.
    version: int = 1
