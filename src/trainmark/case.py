"""The frozen description of one thing to measure."""

from dataclasses import dataclass
from typing import Literal

Device = Literal["cpu", "gpu"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
Compile = Literal["off", "on"]
Mode = Literal["loop", "fit"]
Strategy = Literal["allreduce", "ps", "ps-async"]
Scaling = Literal["weak", "strong"]

SYNTHETIC = "synthetic"


@dataclass(frozen=True, kw_only=True)
class Case:
    """Everything that decides the work. `None` leaves a count to the runner."""

    model: str
    framework: str
    device: Device = "cpu"
    devices: int = 1
    batch_size: int
    global_batch_size: int
    threads: int
    precision: Precision = "fp32"
    compile: Compile = "off"
    mode: Mode = "loop"
    strategy: Strategy = "allreduce"
    data: str = SYNTHETIC
    # Weak scaling holds the batch per device fixed; strong scaling holds the global batch.
    scaling: Scaling = "weak"
    device_ids: tuple[int, ...] | None = None
    optimizer: str
    lr: float
    # None is a dynamic scale. Only fp16 scales its loss.
    loss_scale: float | None = None
    seed: int = 0
    tuning: bool = True
    steps: int | None = None
    warmup: int | None = None
    epochs: int | None = None
    epoch_size: int | None = None
    shuffle_buffer: int | None = None
