"""What a framework's folder must provide to the worker."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from trainmark.case import Device, Mode, Precision
from trainmark.data.batches import Batch, Feed, Stream
from trainmark.models.layers import Layer, Shape
from trainmark.models.optimizers import Optimizer
from trainmark.models.weights import Array, Weights
from trainmark.record import Setting

# Dynamic loss scaling: halve on overflow, and double after this many steps without one.
INITIAL_LOSS_SCALE = 2.0**15
LOSS_SCALE_GROWTH_STEPS = 2000

_COMPUTE_DTYPES = {"fp64": "float64", "bf16": "bfloat16", "fp16": "float16"}


@dataclass(frozen=True, kw_only=True)
class Setup:
    network: Layer
    input_shape: Shape
    batch_size: int
    optimizer: Optimizer
    device: Device
    device_id: int
    threads: int
    # float64 is for verification alone.
    precision: Precision | Literal["fp64"]
    loss_scale: float | None
    compiled: bool
    mode: Mode
    tuning: bool

    @property
    def compute_dtype(self) -> str:
        """The type of convolutions and matrix products."""
        return _COMPUTE_DTYPES.get(self.precision, "float32")

    @property
    def weight_dtype(self) -> str:
        """The type of weights, inputs, normalisation and the loss."""
        return "float64" if self.precision == "fp64" else "float32"

    @property
    def mixed(self) -> bool:
        return self.compute_dtype != self.weight_dtype


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What the framework says that it is doing, once it has made a step."""

    # Of the weights and the loss, as "cpu" or "gpu".
    devices: frozenset[str]
    compute_dtype: str
    compiler: str | None
    threads: int | None
    parameters: int
    settings: dict[str, Setting] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class Trainer(ABC):
    """One model with its optimizer, on its device."""

    @abstractmethod
    def start(self, weights: Weights, feed: Feed) -> None:
        """Begin training afresh from these weights, keeping whatever has been compiled."""

    @abstractmethod
    def train(self, steps: int) -> None:
        """Issue exactly this many steps, without waiting for the device."""

    @abstractmethod
    def wait(self) -> None:
        """Return once the device has finished all that was issued, updates included."""

    @abstractmethod
    def take_losses(self) -> list[float]:
        """The loss of each step since the last call."""

    @abstractmethod
    def predict(self, inputs: Array) -> Array:
        """Logits, with normalisation by its running statistics."""

    @abstractmethod
    def weights(self) -> Weights:
        """A copy of every tensor, in the layout that `start` takes."""

    @abstractmethod
    def observe(self) -> Observed: ...

    @abstractmethod
    def compilations(self) -> int:
        """A count that rises whenever the step is traced or compiled."""

    @abstractmethod
    def skipped_updates(self) -> int:
        """A count that rises with each update that loss scaling discards."""

    def close(self) -> None:  # noqa: B027
        """Stop any threads of its own."""


class LoopTrainer(Trainer):
    """A trainer that calls its framework's step in a plain loop."""

    def __init__(self) -> None:
        self._batches: Iterator[Any] = iter(())
        self._losses: list[Any] = []

    @abstractmethod
    def reset(self, weights: Weights) -> None:
        """Load the weights, and clear the optimizer and the loss scale."""

    @abstractmethod
    def place(self, batch: Batch) -> Any:
        """The batch as the framework's tensors, on the device."""

    @abstractmethod
    def step(self, inputs: Any, labels: Any) -> Any:
        """Forward, loss, backward and update. Returns the loss, still on the device."""

    def start(self, weights: Weights, feed: Feed) -> None:
        self.reset(weights)
        if isinstance(feed, Stream):
            self._batches = map(self.place, feed.open())
        else:
            self._batches = itertools.repeat(self.place(feed))

    def train(self, steps: int) -> None:
        self._losses.extend(itertools.starmap(self.step, itertools.islice(self._batches, steps)))

    def take_losses(self) -> list[float]:
        losses, self._losses = self._losses, []
        return [float(loss) for loss in losses]


class Runtime(ABC):
    """An imported framework."""

    @abstractmethod
    def versions(self) -> dict[str, str]: ...

    @abstractmethod
    def gpus(self) -> tuple[str, ...]:
        """The name of each GPU that it can use."""

    @abstractmethod
    def build(self, setup: Setup) -> Trainer:
        """Apply the process-wide settings, and lower the model to native layers."""

    @abstractmethod
    def multiply(self, left: Array, right: Array) -> Array:
        """A float32 matrix product, on the device and with the settings of the last build."""

    @abstractmethod
    def convolve(self, images: Array, kernel: Array) -> Array:
        """Likewise an unpadded convolution, whose output may have any layout."""

    @abstractmethod
    def peak_gpu_bytes(self) -> int | None:
        """The most that the framework's allocator has held in tensors."""

    @abstractmethod
    def is_out_of_memory(self, error: Exception) -> bool: ...
