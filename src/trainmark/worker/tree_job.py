"""A job whose model is a layer tree, on trainmark's own data."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from trainmark.backends.base import Observed, Runtime, TreeTrainer
from trainmark.case import PADDING
from trainmark.data.feeds import Batch, Feed, Resident, Stream
from trainmark.data.supply import open_supply
from trainmark.errors import CaseError
from trainmark.models.shapes import training_flops
from trainmark.models.weights import Weights, initial_weights, trainable_names
from trainmark.record import Evaluation, Window, Workload
from trainmark.worker import readback
from trainmark.worker.input_only import InputOnlyTrainer
from trainmark.worker.job import Job, checksums
from trainmark.worker.protocol import Build, Built
from trainmark.worker.setup import describe_workload, make_tree

_LARGEST_EXPONENT = 700


class TreeJob(Job):
    def __init__(self, runtime: Runtime, order: Build) -> None:
        super().__init__(runtime, order)
        assert order.dataset
        self._dataset = order.dataset
        self._tree = make_tree(order.case, order.recipe, order.dataset)
        self._flops = functools.cache(functools.partial(training_flops, self._tree.network))
        with self._loading:
            self._supply = open_supply(order.dataset, order.case)
        if order.case.input_only:
            self._trainer = InputOnlyTrainer(self._feeder)
        else:
            self._trainer = runtime.build(self._tree, self._feeder)
        self._start(self._supply.shapes or self._supply.train)

    def built(self, shapes: int = 1) -> Built:
        return super().built(len(self._supply.shapes.batches) if self._supply.shapes else shapes)

    def restart(self) -> None:
        self._start(self._supply.train)

    def train(self, steps: int) -> Window:
        window = super().train(steps)
        if self._dataset.task == "images":
            flops, tokens = window.samples * self._flops(self._tree.input_shape), None
        else:
            flops = tokens = 0
            for words, _ in itertools.islice(self._replay, steps):
                flops += len(words) * self._flops(words.shape[1:])
                tokens += int((words != PADDING).sum())
        return replace(window, flops=flops if self._trainer.trains else None, tokens=tokens)

    def evaluate(self, epoch: int, heartbeat: Callable[[], None]) -> Evaluation:
        assert isinstance(self._trainer, TreeTrainer) and self._supply.test
        start, scores = time.perf_counter(), []
        with closing(self._feeder.open(self._supply.test)) as batches:
            for batch in itertools.islice(batches, self._supply.test_steps):
                scores.append(self._trainer.score(batch))
                heartbeat()
        labels = sum(score.labels for score in scores)
        loss = sum(score.loss for score in scores) / labels
        if not (loss < _LARGEST_EXPONENT if self._dataset.predicts_words else math.isfinite(loss)):
            raise CaseError("diverged", f"the test loss is {loss:.4g}. Try a lower --lr")
        return Evaluation(
            epoch=epoch,
            accuracy=sum(score.correct for score in scores) / labels,
            loss=loss,
            perplexity=math.exp(loss) if self._dataset.predicts_words else None,
            seconds=time.perf_counter() - start,
        )

    def _start(self, feed: Feed) -> None:
        if isinstance(self._trainer, TreeTrainer):
            weights = initial_weights(self._tree.network, self._case.seed)
            self._initial = checksums({n: weights[n] for n in trainable_names(self._tree.network)})
            self._trainer.reset(weights)
        self._feed = feed
        self._trainer.feed(feed)
        # The same batches again, so that their words are counted outside the timed windows.
        self._replay: Iterator[Batch] = iter(())
        if isinstance(feed, Resident | Stream):
            self._replay = (
                feed.open() if isinstance(feed, Stream) else itertools.cycle(feed.batches)
            )

    def _workload(self, observed: Observed) -> Workload:
        workload = describe_workload(self._recipe, self._tree, self._dataset)
        if self._trainer.trains:
            readback.check_parameters(workload.parameters, observed)
        return workload

    def _has_stood_still(self, weights: Weights) -> bool:
        return self._initial.items() <= checksums(weights).items()
