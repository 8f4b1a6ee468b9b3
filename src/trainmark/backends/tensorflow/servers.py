"""Training with the variables on parameter servers."""

import itertools
import queue
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from trainmark.backends.base import Observed, Score, Trainer, TreeTrainer
from trainmark.backends.feeder import Batches, Feeder, WaitTimer
from trainmark.backends.setup import Setup
from trainmark.backends.tensorflow.cluster import Cluster, call
from trainmark.backends.tensorflow.feeder import TensorFlowFeeder
from trainmark.backends.tensorflow.optimizers import ServerOptimizer
from trainmark.backends.tensorflow.strategy import TensorFlowStrategy
from trainmark.data.feeds import Feed, Loader, Resident
from trainmark.models.weights import Weights
from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext


class ParameterServers(TensorFlowStrategy):
    transport = "grpc"

    def __init__(self, context: RankContext, device: Device, threads: int) -> None:
        self._cluster = Cluster(context, device, threads)
        self.devices, self.distribution = [f"{device.upper()}:0"], self._cluster.strategy

    def barrier(self) -> None:
        self._cluster.barrier()

    def feeder(self, setup: Setup, waiting: WaitTimer) -> TensorFlowFeeder:
        # A worker's batches reach its device through the coordinator's graph.
        return TensorFlowFeeder(setup, waiting, "CPU:0", self.devices)

    def trainer(self, make: Callable[[], Trainer], feeder: TensorFlowFeeder) -> TreeTrainer:
        return CoordinatedTrainer(self._cluster, feeder, make() if self.distribution else None)

    def optimizer(self, setup: Setup, own: Any = None) -> Any:
        return ServerOptimizer(setup.optimizer)

    def consult_servers(self, optimizer: ServerOptimizer) -> list[int]:
        return [int(count.numpy()) for count in optimizer.counts.values()]


class CoordinatedTrainer(TreeTrainer):
    """Each worker feeds itself, and gets a window's steps from the coordinator as one closure.

    Only rank 0 has `inner`, the trainer whose model and step the closures run.
    """

    def __init__(self, cluster: Cluster, feeder: Feeder, inner: Any) -> None:
        super().__init__(feeder)
        self._cluster, self.inner, self.holds_model = cluster, inner, inner is not None
        self._inputs: queue.Queue[list[Any]] = queue.Queue(1)
        self._reports: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._windows = self._claimed = 0
        self._closure: Any = None
        self._threads = ThreadPoolExecutor(2)
        cluster.offer("claim", self._claim)
        cluster.offer("batch", self._inputs.get)
        cluster.offer("report", self._report)

    def feed(self, *feeds: Feed) -> None:
        super().feed(*feeds)
        if self.inner and not self._closure:
            assert self._batches
            (feed,) = feeds
            count = len(feed.batches) if isinstance(feed, Resident) else 1
            first = list(itertools.islice(self._batches, count))
            self._batches = _resumed(first, self._batches)
            self._form, self._shapes = first[0], _shapes(first, isinstance(feed, Resident | Loader))
            self._closure = tf.function(self._traced_closure, autograph=False)

    def step(self, batch: Any) -> None:
        self._inputs.put([np.asarray(leaf) for leaf in tf.nest.flatten(batch)])

    def train(self, steps: int) -> None:
        duties = [self._threads.submit(self._supply_steps, steps)]
        if self.inner:
            duties.append(self._threads.submit(self._coordinate, steps))
        for duty in wait(duties, return_when=FIRST_EXCEPTION).done:
            duty.result()

    def reset(self, weights: Weights) -> None:
        if self.inner:
            self.inner.reset(weights)

    def score(self, batch: Any) -> Score:
        score: Score = self.inner.score(batch)
        return score

    def weights(self) -> Weights:
        weights: Weights = self.inner.weights()
        return weights

    def observe(self) -> Observed:
        observed: Observed = self.inner.observe()
        (device,) = self._cluster.strategy.extended.worker_devices
        kind = tf.DeviceSpec.from_string(device).device_type.lower()
        return replace(observed, devices=frozenset([kind]))

    def consult_servers(self) -> list[int]:
        return list(self.inner.consult_servers()) if self.inner else []

    def compilations(self) -> int:
        return int(self.inner.compilations()) if self.inner else 0

    def skipped_updates(self) -> int:
        return 0

    def _supply_steps(self, steps: int) -> None:
        super().train(steps)
        self._losses[-steps:] = [self._reports.get() for _ in range(steps)]

    def _coordinate(self, steps: int) -> None:
        self._windows += 1
        arguments = (tf.constant(self._windows, tf.int64), tf.constant(steps, tf.int64))
        unclaimed = len(self.setup.context.trainers)
        while unclaimed:
            schedule = self._cluster.coordinator.schedule
            outcomes = [schedule(self._closure, arguments) for _ in range(unclaimed)]
            self._cluster.coordinator.join()
            unclaimed -= sum(int(outcome.fetch()) for outcome in outcomes)

    def _claim(self, window: Any) -> Any:
        """A worker that has done its share declines a second, which then goes to another."""
        is_new, self._claimed = window > self._claimed, int(window)
        return np.int64(is_new)

    def _report(self, loss: Any) -> Any:
        self._reports.put(float(loss))
        return np.int64(1)

    def _traced_closure(self, window: Any, steps: Any) -> Any:
        claimed = tf.reshape(call("claim", [window], [tf.int64])[0], ())
        tf.while_loop(
            lambda done: done < steps * claimed,
            self._traced_turn,
            [tf.constant(0, tf.int64)],
            parallel_iterations=1,
        )
        return claimed

    def _traced_turn(self, done: Any) -> list[Any]:
        dtypes = [leaf.dtype for leaf in tf.nest.flatten(self._form)]
        with tf.control_dependencies([done]):
            leaves = map(tf.ensure_shape, call("batch", [], dtypes), self._shapes)
            batch = tf.nest.pack_sequence_as(self._form, list(leaves))
        strategy = self._cluster.strategy
        (loss,) = strategy.experimental_local_results(strategy.run(self.inner.one_step, (batch,)))
        return [done + tf.reshape(call("report", [loss], [tf.int64])[0], ())]


def _shapes(batches: list[Any], has_fixed_rows: bool) -> list[Any]:
    """Of each array, open wherever batches may differ."""
    shapes = []
    for alike in zip(*map(tf.nest.flatten, batches), strict=True):
        sides = zip(*(leaf.shape for leaf in alike), strict=True)
        shape = [side[0] if len(set(side)) == 1 else None for side in sides]
        shapes.append(shape if has_fixed_rows or not shape else [None, *shape[1:]])
    return shapes


def _resumed(taken: list[Any], rest: Batches) -> Batches:
    yield from taken
    yield from rest
