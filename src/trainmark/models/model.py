"""A named model: its layers, and the recipe that it is trained with."""

from collections.abc import Callable
from dataclasses import dataclass

from trainmark.models.layers import Layer, Shape
from trainmark.schema.case import Task
from trainmark.schema.subject import SubjectKind


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that planning needs to know of a model."""

    name: str
    summary: str
    kind: SubjectKind = "built-in"
    task: Task = "images"
    # For words, the longest row.
    input_shape: Shape
    # For a model that predicts words, the size of its vocabulary.
    classes: int = 10
    # The size of the input vocabulary, where that is not `classes`.
    vocabulary: int | None = None
    # Samples in an epoch of synthetic data: the size of the model's usual data set.
    epoch_size: int
    optimizer: str
    lr: float
    clip: float | None = None
    # The gradient is of the loss summed over positions. The reported loss is always a mean.
    sums_over_time: bool = False
    cpu_batch_size: int
    gpu_batch_size: int
    # The image size or sequence length that `verify` uses, where the usual one is too large.
    verify_size: int | None = None
    # Whether a native model's layers were seen to take its samples along the second axis.
    time_major: bool = False
    # Raise it with any change to the work that a step does.
    version: int = 1


@dataclass(frozen=True, kw_only=True)
class Model(Recipe):
    # From the shape of one input and the number of classes.
    build: Callable[[Shape, int], Layer]
