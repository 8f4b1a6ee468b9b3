"""Batches for JAX, which has no loader of its own: threads decode them and send them ahead."""

import collections
import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from trainmark.backends import pytrees
from trainmark.backends.feeder import Batches, Feeder, WaitTimer
from trainmark.backends.setup import Setup
from trainmark.data.batches import Owners, is_array
from trainmark.data.feeds import PREFETCH, Loader, Stream, raise_fault


class JaxFeeder(Feeder):
    def __init__(self, setup: Setup, waiting: WaitTimer, device: Any) -> None:
        super().__init__(setup, waiting)
        self.device = device
        # What the steps issued so far will produce.
        self.pending: Any = None

    def to_device(self, values: Any) -> Any:
        return jax.device_put(values, self.device)

    def place_part(self, value: Any, owners: Owners) -> Any:
        if is_array(value):
            # Another framework's loader may feed it.
            is_foreign = not isinstance(value, jax.Array | np.ndarray) and self.can_hold(value)
            return super().place_part(np.asarray(value) if is_foreign else value, owners)
        placed = super().place_part(value, owners)
        if placed is not value and jax.tree_util.all_leaves([placed]):
            kind = type(placed)
            unflatten = functools.partial(pytrees.unflatten, kind)
            jax.tree_util.register_pytree_node(kind, pytrees.flatten, unflatten)
        return placed

    def arrange(self, inputs: Any) -> Any:
        return inputs

    def load(self, loader: Loader) -> Batches:
        normalise = jax.jit(lambda images: images * loader.scale + loader.shift)

        def fetch(step: int) -> Any:
            images, labels, fault = loader.load(step, None)
            raise_fault(fault)
            return normalise(self.to_device(images)), self.to_device(labels)

        return self._prefetched(fetch, loader.workers)

    def stream(self, stream: Stream) -> Batches:
        batches = stream.open()
        return self._prefetched(lambda _step: self.place(next(batches)), 1)

    def timed(self, batches: Batches) -> Batches:
        return batches

    def wait(self, batch: Any) -> None:
        jax.block_until_ready((batch, self.pending))

    def _prefetched(self, fetch: Callable[[int], Any], workers: int) -> Batches:
        pool = ThreadPoolExecutor(workers)
        futures = (pool.submit(fetch, step) for step in itertools.count())
        queue = collections.deque(itertools.islice(futures, PREFETCH * workers))
        try:
            while True:
                # Steps are issued far ahead of the device. Only time that it stands idle is a wait.
                if not queue[0].done():
                    self.wait(None)
                with self.waiting:
                    batch = queue.popleft().result()
                queue.append(next(futures))
                yield batch
        finally:
            pool.shutdown(cancel_futures=True)
