"""The frozen description of one thing to measure."""

from dataclasses import dataclass
from typing import Literal

Device = Literal["cpu", "gpu"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
Compile = Literal["off", "on"]
ImageLayout = Literal["channels-last", "channels-first"]
Mode = Literal["loop", "fit"]
Strategy = Literal["allreduce", "ps", "ps-async"]
# What a model learns, and so which data it can take.
Task = Literal["images", "next-word", "sentiment", "translation"]
Scaling = Literal["weak", "strong"]

SYNTHETIC = "synthetic"
# Marks the unused end of a sequence of words, and a label that counts for nothing.
PADDING = -1


@dataclass(frozen=True, kw_only=True)
class Case:
    """Everything that decides the work. `None` leaves a count to the runner."""

    model: str
    framework: str
    device: Device = "cpu"
    # On each of `nodes` hosts.
    devices: int = 1
    nodes: int = 1
    batch_size: int
    global_batch_size: int
    threads: int
    precision: Precision = "fp32"
    compile: Compile = "off"
    # None leaves it to the framework's tuning.
    layout: ImageLayout | None = None
    mode: Mode = "loop"
    strategy: Strategy = "allreduce"
    servers: int = 0
    data: str = SYNTHETIC
    # Weak scaling holds the batch per device fixed; strong scaling holds the global batch.
    scaling: Scaling = "weak"
    device_ids: tuple[int, ...] | None = None
    optimizer: str
    # None for a model that brings its own optimizer.
    lr: float | None
    # None is a dynamic scale. Only fp16 scales its loss.
    loss_scale: float | None = None
    seed: int = 0
    tuning: bool = True
    steps: int | None = None
    warmup: int | None = None
    epochs: int | None = None
    epoch_size: int | None = None
    shuffle_buffer: int | None = None
    classes: int | None = None
    image_size: int | None = None
    seq_len: int | None = None
    # A fraction, or for a model that predicts words a perplexity.
    target_accuracy: float | None = None
    input_only: bool = False

    @property
    def replicas(self) -> int:
        return self.devices * self.nodes
