"""A job whose model, and data, are the user's own in one framework."""

from collections.abc import Iterable, Iterator
from typing import Any

from trainmark.backends.base import Observed, Runtime
from trainmark.backends.catalog import FRAMEWORKS, framework_of
from trainmark.data.feeds import Feed, Resident, Stream, count_samples
from trainmark.errors import CaseError, InputError
from trainmark.models.own import DEFAULT_BATCH_SIZE, OFFERED, Native, OwnFunction
from trainmark.models.weights import Weights
from trainmark.schema.case import Case
from trainmark.schema.rank_context import RankContext
from trainmark.schema.record import Workload
from trainmark.worker.digests import DigestedWeights
from trainmark.worker.input_only import InputOnlyTrainer
from trainmark.worker.job import Job
from trainmark.worker.protocol import Build, Describe, Inspected, ModelInfo
from trainmark.worker.setup import offered_arguments


def describe(order: Describe, at_hand: str) -> ModelInfo:
    """Call a user's function once, to learn what kind of model it makes."""
    function = OwnFunction(at_hand, order.set)
    function.name = order.model
    batch_size = order.batch_size or function.default("batch_size") or DEFAULT_BATCH_SIZE
    found = function.call({**vars(order), "batch_size": batch_size, "rank": 0, "ranks": 1})
    takes = tuple(name for name in OFFERED if name in function.parameters)
    if not isinstance(found, Native):
        return ModelInfo(recipe=function.recipe(found, batch_size), takes=takes)
    framework = framework_of(found.model)
    if framework is None:
        raise InputError(
            f"the 'model' of {order.model} is a {type(found.model).__name__}, which belongs to "
            f"none of {', '.join(FRAMEWORKS)}."
        )
    samples = count_samples(found.batch if found.loader is None else next(_cycle(found.loader)))
    if not samples:
        raise InputError(f"a batch of {order.model} holds no array to count samples from.")
    if "batch_size" in takes and samples != batch_size:
        raise InputError(
            f"{order.model} was given a batch size of {batch_size}, but its batch's first array "
            f"has {samples} rows. Samples are counted by those rows, so put such an array first."
        )
    return ModelInfo(
        recipe=function.recipe(found, samples),
        takes=takes,
        framework=framework,
        has_optimizer=found.optimizer is not None,
        has_loader=found.loader is not None,
    )


class NativeJob(Job):
    def __init__(self, runtime: Runtime, order: Build, context: RankContext | None) -> None:
        super().__init__(runtime, order, context)
        case = order.case
        function, (first, *others) = (
            OwnFunction(case.model, case.set),
            self._setup.context.own_replicas,
        )
        with runtime.making_models():
            native = _call(function, case, first)
        if native.step and self._setup.traits.scales_loss:
            raise CaseError(
                "unsupported",
                f"{case.precision} needs loss scaling, which an own 'step' would lack",
            )
        if native.step and case.mode == "fit":
            raise CaseError("unsupported", "`fit` has its own step; return a 'loss' to use it")
        if case.input_only:
            self._trainer = InputOnlyTrainer(self._feeder)
        else:
            with runtime.making_models():
                self._trainer = runtime.adopt(native, self._feeder)
        self._feed = _feed_of(native)
        # The process's other replicas share this model, and need only data of their own.
        self._trainer.feed(self._feed, *(_feed_of(_call(function, case, each)) for each in others))

    def inspect(self) -> Inspected:
        rows = self._trainer.samples // len(self._setup.context.device_ids)
        if rows != self._case.batch_size:
            raise CaseError(
                "failed",
                f"asked for a batch of {self._case.batch_size}, but the first array of the first "
                f"batch has {rows} rows",
            )
        inspected = super().inspect()
        if inspected.workload and self._trainer.trains:
            # Only now, since some frameworks make their weights in the first step.
            weights = DigestedWeights(self._trainer.weights())
            self._earlier = weights.digests(self._trainable(weights))
        return inspected

    def _trainable(self, weights: Weights) -> list[str]:
        return list(weights)

    def _workload(self, observed: Observed) -> Workload:
        return Workload(
            version=self._recipe.version,
            parameters=observed.parameters,
            flops_per_sample=None,
            input_shape=None,
            classes=None,
            data_format="own",
        )


def _call(function: OwnFunction, case: Case, replica: int) -> Native:
    native = function.call(offered_arguments(case, None, replica))
    assert isinstance(native, Native)
    return native


def _feed_of(native: Native) -> Feed:
    loader = native.loader
    return Resident([native.batch]) if loader is None else Stream(lambda: _cycle(loader))


def _cycle(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        empty = True
        for batch in loader:
            empty = False
            yield batch
        if empty:
            raise InputError("the 'loader' has no more batches. Make it endless, or reusable.")
