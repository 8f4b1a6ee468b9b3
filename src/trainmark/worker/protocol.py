"""The controller's commands to a worker, and its replies: one for each, or a `Failure`."""

from dataclasses import dataclass, field

from trainmark.data.dataset import Dataset
from trainmark.errors import Status
from trainmark.models.model import Recipe
from trainmark.schema.breakdown import Breakdown
from trainmark.schema.case import Assignments, Case, Device
from trainmark.schema.footprint import Footprint
from trainmark.schema.health import CardRates, Collective
from trainmark.schema.rank_context import RankContext
from trainmark.schema.record import (
    BatchShapes,
    Code,
    Environment,
    Evaluation,
    Memory,
    Peak,
    Setting,
    Window,
    Workload,
)
from trainmark.sensors.meter import GpuIdentity


@dataclass(frozen=True)
class Load:
    """Import the framework. Answered by its `Environment`."""

    framework: str
    tuning: bool
    # Names a folder for compiled code, which lasts as long as the host's agent.
    cache: str | None = None


@dataclass(frozen=True, kw_only=True)
class Reserve:
    """The first command to one of several processes: import the framework, and hold free ports."""

    load: Load
    address: str
    ports: int
    # The first and last that may be taken. None for any.
    allowed: tuple[int, ...] | None
    # To take first, if it can be bound.
    wanted: int | None = None


@dataclass(frozen=True)
class Reserved:
    versions: dict[str, str]
    ports: tuple[int, ...]
    meeting_file: str


@dataclass(frozen=True)
class Join:
    """Meet the other processes. Answered by `Done`."""

    context: RankContext
    device: Device
    threads: int


@dataclass(frozen=True)
class Leave:
    """Undo any `Join`, so that the process can meet others. Answered by `Done`."""


@dataclass(frozen=True)
class Identify:
    """Answered by the `Identity` of the process, and of these GPUs."""

    device_ids: tuple[int, ...]


@dataclass(frozen=True)
class Identity:
    pid: int
    gpus: tuple[GpuIdentity, ...]
    # The size of the smallest of them.
    gpu_bytes: int | None = None


@dataclass(frozen=True)
class Serve:
    """A parameter server's last command, which has no reply."""


@dataclass(frozen=True)
class Receive:
    """A piece of the parcel that the next command names as its `source`. Needs no `Load`."""

    parcel: str
    chunk: str
    is_last: bool


@dataclass(frozen=True)
class Received:
    is_whole: bool


@dataclass(frozen=True)
class Describe:
    """Call a user's function with these arguments. Answered by a `ModelInfo`; needs no `Load`."""

    model: str
    batch_size: int | None
    classes: int | None
    image_size: int | None
    seq_len: int | None
    data: str | None
    source: str | None = None
    set: Assignments | None = None
    layers: int | None = None


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    recipe: Recipe
    code: Code | None = None
    # The arguments that its function has parameters for.
    takes: tuple[str, ...]
    # Set for a native model, which runs in this framework alone.
    framework: str | None = None
    has_optimizer: bool = False
    has_step: bool = False
    has_loader: bool = False
    # Of an `hf:` model.
    config: str | None = None
    workload: Workload | None = None
    idle_parameters: int = 0


@dataclass(frozen=True)
class Build:
    case: Case
    recipe: Recipe
    # None for a native model, which brings its own.
    dataset: Dataset | None
    # An own model's file, for a host that lacks it, or an `hf:` model's config.
    source: str | None = None
    low_memory: bool = False


@dataclass(frozen=True)
class Estimate:
    """Of a user's layer tree. Answered by a `Footprint`; needs no `Load`."""

    case: Case
    recipe: Recipe
    dataset: Dataset
    source: str | None = None


@dataclass(frozen=True)
class Built:
    data_seconds: float
    build_seconds: float
    # The first steps go through this many shapes of batch, until a `Restart`.
    shapes: int = 1
    # The most batches that a loader holds ready.
    prefetched: int = 0


@dataclass(frozen=True)
class Train:
    steps: int
    # Start on the core that a rival in alternating turns starts on: cores differ in speed.
    on_first_core: bool = False


@dataclass(frozen=True)
class Trained:
    # This process's samples, from one barrier to the next.
    window: Window
    # Until it had done its own steps.
    own_seconds: float
    # On the host's monotonic clock, which its sampler shares.
    started: float
    losses: tuple[float, ...] = ()
    # The start and end of each evaluation or checkpoint within it, in order.
    interludes: tuple[tuple[float, ...], ...] = ()

    @property
    def spans(self) -> list[tuple[float, float]]:
        """The times at which it trained."""
        end = self.started + self.window.seconds + self.window.interlude_seconds
        edges = [self.started, *(edge for each in self.interludes for edge in each), end]
        return list(zip(edges[::2], edges[1::2], strict=True))


@dataclass(frozen=True)
class Inspect:
    """After the first step: check that the framework is doing what was asked."""


@dataclass(frozen=True)
class Inspected:
    settings: dict[str, Setting]
    warnings: tuple[str, ...]
    # None where another process holds the model.
    workload: Workload | None


@dataclass(frozen=True)
class EndWarmup:
    """Set the peak memory of start-up apart from that of training. Answered by `Done`."""


@dataclass(frozen=True)
class ReadMemory:
    """Answered by the process's `Resident`."""


@dataclass(frozen=True)
class Resident:
    # None where the kernel keeps no such figure.
    peak_bytes: int | None


@dataclass(frozen=True)
class Restart:
    """Go back to the initial weights and the first batch."""


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Finish:
    """Check that the weights have moved and are finite."""


@dataclass(frozen=True)
class Finished:
    memory: Memory
    # The same few trainable weights, before and after, to compare with the other replicas'.
    earlier: tuple[float, ...] = ()
    later: tuple[float, ...] = ()
    # What could only be read back after more than one step.
    settings: dict[str, Setting] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    batch_shapes: BatchShapes | None = None
    # Of each window since warm-up, where they could only be counted after the timing.
    flops: tuple[int, ...] = ()
    # Why they could not be.
    flops_reason: str | None = None
    code: Code | None = None


@dataclass(frozen=True)
class MeasurePeak:
    """Answered by the `Peak` of the process's devices together."""


@dataclass(frozen=True)
class MeasureCard:
    """Answered by the `CardRates` of the process's GPU."""

    # Of the matrix product.
    dtype: str


@dataclass(frozen=True)
class TimeCollective:
    """Time the engine alone. Answered by `CollectiveTimed`; needs only `Join`."""

    collective: Collective
    # The whole array has this many for each replica.
    floats_per_rank: int
    times: int


@dataclass(frozen=True)
class CollectiveTimed:
    # Of one. None where the engine lacks it, for that reason.
    seconds: float | None
    wrong_values: int = 0
    reason: str | None = None


@dataclass(frozen=True)
class Profile:
    """Answered by the `TraceChunk`s of the framework's trace, and then `Done`."""

    steps: int


@dataclass(frozen=True)
class TraceChunk:
    file: str
    base64: str


@dataclass(frozen=True)
class Explain:
    """Make about this many steps in all. Answered by their `Breakdown`."""

    steps: int


@dataclass(frozen=True)
class Evaluate:
    """Answered by an `Evaluation`."""

    epoch: int


@dataclass(frozen=True)
class Verify:
    case: Case
    recipe: Recipe
    dataset: Dataset
    source: str | None = None


@dataclass(frozen=True)
class Check:
    name: str
    # None where the values were not finite.
    error: float | None
    tolerance: float
    # The tensor that contributes most to the error.
    where: str | None = None

    @property
    def passed(self) -> bool:
        return self.error is not None and self.error <= self.tolerance


@dataclass(frozen=True)
class Verified:
    checks: tuple[Check, ...]


@dataclass(frozen=True)
class Heartbeat:
    """Sent during a long command, to show progress."""


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str


Command = (
    Load
    | Reserve
    | Join
    | Leave
    | Identify
    | Serve
    | Receive
    | Describe
    | Estimate
    | Build
    | Train
    | Inspect
    | EndWarmup
    | ReadMemory
    | Restart
    | Finish
    | MeasurePeak
    | MeasureCard
    | TimeCollective
    | Profile
    | Explain
    | Evaluate
    | Verify
)
Reply = (
    Environment
    | Built
    | Reserved
    | Identity
    | Trained
    | Inspected
    | Resident
    | Done
    | Finished
    | Peak
    | CardRates
    | CollectiveTimed
    | TraceChunk
    | Breakdown
    | Evaluation
    | Received
    | ModelInfo
    | Footprint
    | Verified
    | Heartbeat
    | Failure
)
