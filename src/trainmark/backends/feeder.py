"""How batches reach a framework's device."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any

from trainmark.backends.setup import Setup
from trainmark.data.batches import Owners, is_array, map_parts
from trainmark.data.feeds import Batch, Feed, Loader, Resident, Stream, count_samples

# The worker's stopwatch, entered for as long as a step waits for its batch.
WaitTimer = AbstractContextManager[None]
Batches = Generator[Any, None, None]


class Feeder(ABC):
    def __init__(self, setup: Setup, waiting: WaitTimer) -> None:
        self.setup, self.waiting = setup, waiting

    @abstractmethod
    def to_device(self, values: Any) -> Any:
        """A NumPy array or one of the framework's tensors, as a tensor on the device."""

    @abstractmethod
    def arrange(self, inputs: Any) -> Any:
        """Inputs on the device, in the layout and type that the network takes."""

    @abstractmethod
    def load(self, loader: Loader) -> Batches:
        """Placed batches, by the framework's own loader. Closing it stops the loader."""

    @abstractmethod
    def wait(self, batch: Any) -> None:
        """Return once this batch, and all other work, is done on the device."""

    def place(self, batch: Any) -> Any:
        if isinstance(batch, Batch):
            return self.arrange(self.to_device(batch.inputs)), self.to_device(batch.labels)
        return self.place_part(batch, ())

    def place_part(self, value: Any, owners: Owners) -> Any:
        """Of a user's batch, which keeps its classes."""
        if not is_array(value):
            return map_parts(self.place_part, value, owners)
        return self.to_device(value) if self.can_hold(value) else value

    def can_hold(self, array: Any) -> bool:
        """What the framework has no tensor for, such as text, is passed on as it is."""
        is_text = getattr(getattr(array, "dtype", None), "kind", None) in ("O", "S", "T", "U")
        return hasattr(array, "__array__") and not is_text

    def stream(self, stream: Stream) -> Batches:
        # Placing is not timed: a blocking copy to a GPU also waits for the step before.
        yield from map(self.place, self.timed(batch for batch in stream.open()))

    def open(self, feed: Feed) -> Batches:
        if isinstance(feed, Resident):
            return _endless([self.place(batch) for batch in feed.batches])
        return self.timed(self.load(feed)) if isinstance(feed, Loader) else self.stream(feed)

    def open_all(self, feeds: Sequence[Feed]) -> Batches:
        """What each step takes, given a feed for each of the process's replicas."""
        (feed,) = feeds
        return self.open(feed)

    def count(self, batch: Any) -> int:
        """The samples in what a step takes."""
        return count_samples(batch)

    def timed(self, batches: Batches) -> Batches:
        with closing(batches):
            while True:
                with self.waiting:
                    batch = next(batches)
                yield batch


def _endless(batches: list[Any]) -> Batches:
    yield from itertools.cycle(batches)
