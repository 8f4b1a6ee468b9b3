"""What is noted during a script's step. It is made sense of later, outside the timed window."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from trainmark.data.batch_layout import Layout
from trainmark.data.sample_count import SampleCounter


class Stream:
    """One pass over a loader."""

    def __init__(self, batch_size: int | None) -> None:
        self._batch_size, self._counter = batch_size, SampleCounter(batch_size)
        self._is_confirmed = False
        # How many items each coming batch has, where the loader's sampler shows it.
        self.sizes: deque[int] = deque()

    def samples(self, layout: Layout, items: int | None) -> int | None:
        """`items` were collated, which may drop some, pack them, or give each two rows."""
        count, size = self._counter.count(layout), self._batch_size
        if items:
            is_time_major = all(items in part.shape[:2] for part in layout)
            is_fewer = not (count.doubt or is_time_major) and 1 < count.samples < items
            return count.samples if is_fewer else items
        if size and count.samples > size:
            return size if count.samples % size == 0 else None
        # A doubtful count stands once the same rule has found the loader's own batch size.
        self._is_confirmed |= count.samples == size and any(size in p.shape[:2] for p in layout)
        return count.samples if count.samples and (self._is_confirmed or not count.doubt) else None


@dataclass(slots=True, eq=False)
class Fetch:
    """A wait for a loader. It brings no batch where the stream opens or ends."""

    stream: Stream
    start: float
    end: float
    batch: Layout | None = None
    items: int | None = None
    # By a thread of the script's that reads ahead, so that no step waited for it.
    in_background: bool = False


@dataclass(slots=True, eq=False)
class Call:
    """Of a module with weights, from outside any other module."""

    module: int
    start: float
    end: float
    inputs: Layout = ()
    # Equal for calls that were given the very same tensor.
    source: int = 0
    # Rises when its weights are changed in place.
    weights_version: int = 0
    # Whether it takes data, and not the output of another call.
    is_entry: bool = True
    in_training_mode: bool = True
    has_graph: bool = False
    # Whether the gradient of its input is wanted, as by an attack that then makes the real batch.
    is_probe: bool = False
    # Whether there is a sign that the first axis of its inputs does not count samples.
    is_doubtful: bool = False
    # A number, perhaps still on the device.
    tokens: Any = None
    # The backward pass that reached its output, counted from 1.
    backward: int = 0


@dataclass(slots=True, eq=False)
class Mode:
    """A module with weights was put into training mode, or out of it."""

    training: bool
    start: float
    end: float


Event = Fetch | Call | Mode


@dataclass(slots=True)
class Step:
    """From one update to the next."""

    events: list[Event] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [event for event in self.events if isinstance(event, Call)]

    @property
    def fetches(self) -> list[Fetch]:
        return [event for event in self.events if isinstance(event, Fetch)]
