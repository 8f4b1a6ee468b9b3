"""Which samples each step trains on: seeded, and so the same in every framework."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trainmark.data.feeds import Array

# Keep these random streams apart from each other and from the weights', which use the bare seed.
SYNTHETIC_STREAM, ORDER_STREAM, AUGMENTATION_STREAM = 1, 2, 3


def steps_per_epoch(epoch_size: int, global_batch_size: int) -> int:
    """A short last batch is left out: its new shape would put a compilation in a timed window."""
    return epoch_size // global_batch_size


def bucket_edges(longest: int) -> list[int]:
    """The lengths that rows are padded to, so that there are few shapes to compile."""
    return sorted({max(min(2, longest), -(-longest // share)) for share in (8, 4, 2, 1)})


@dataclass(frozen=True, kw_only=True)
class Order:
    samples: int
    batch_size: int
    seed: int
    epoch_size: int | None = None
    shuffle_buffer: int | None = None
    rank: int = 0
    ranks: int = 1

    @property
    def steps(self) -> int:
        return steps_per_epoch(self.epoch_size or self.samples, self.batch_size * self.ranks)

    def epoch(self, number: int, buckets: Array | None = None) -> Array:
        """This rank's samples as steps x batch. Given each sample's bucket, batches keep to one."""
        random = np.random.default_rng([self.seed, ORDER_STREAM, number])
        width = self.batch_size * self.ranks
        chosen = _shuffled(self.samples, self.shuffle_buffer, random)[: self.steps * width]
        if buckets is None:
            batches = chosen.reshape(-1, width)
        else:
            # What a bucket has left over fills up the next one's first batch, so none is lost.
            batches = chosen[np.argsort(buckets[chosen], kind="stable")].reshape(-1, width)
            batches = batches[_evenly_mixed(buckets[batches].max(1))]
        return self.own(batches)

    def own(self, batches: Array) -> Array:
        """This rank's part of global batches."""
        return batches[..., self.rank * self.batch_size : (self.rank + 1) * self.batch_size]

    def of_all_ranks(self) -> "Order":
        return replace(self, batch_size=self.batch_size * self.ranks, rank=0, ranks=1)

    def endless(self, buckets: Array | None = None) -> Iterator[Array]:
        for number in itertools.count():
            yield from self.epoch(number, buckets)


def _shuffled(count: int, buffer: int | None, random: np.random.Generator) -> Array:
    """A permutation in which, given a buffer, no sample moves as far as the buffer's length."""
    if buffer is None or buffer >= count:
        return random.permutation(count)
    return np.argsort(np.arange(count) + random.uniform(0, buffer, count), kind="stable")


def _evenly_mixed(kinds: Array) -> Array:
    """Spreads each kind over the epoch, so that any stretch of steps is a fair sample of it."""
    places = np.empty(len(kinds))
    for kind in np.unique(kinds):
        members = kinds == kind
        places[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    return np.argsort(places, kind="stable")
