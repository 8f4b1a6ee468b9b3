"""One case, built and ready to be driven by commands."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from trainmark.backends.base import Runtime
from trainmark.case import Case
from trainmark.data import batches
from trainmark.data.dataset import Dataset
from trainmark.data.formats import load_dataset
from trainmark.errors import CaseError
from trainmark.models.weights import initial_weights, trainable_names
from trainmark.record import Memory, Window
from trainmark.sensors.machine import peak_resident_bytes
from trainmark.worker import readback
from trainmark.worker.protocol import Built, Evaluated, Inspected
from trainmark.worker.setup import make_setup
from trainmark.worker.timing import time_window


class Job:
    def __init__(self, runtime: Runtime, case: Case, dataset: Dataset) -> None:
        self._runtime, self._case = runtime, case
        self._setup = make_setup(runtime, case, dataset)
        start = time.perf_counter()
        self._feed = self._open_data(dataset)
        loaded = time.perf_counter()
        self._trainer = runtime.build(self._setup)
        self.restart()
        self.built = Built(loaded - start, time.perf_counter() - loaded)

    def restart(self) -> None:
        self._trainer.start(initial_weights(self._setup.network, self._case.seed), self._feed)

    def train(self, steps: int) -> Window:
        return time_window(self._trainer, steps, self._case.batch_size)

    def inspect(self) -> Inspected:
        observed = self._trainer.observe()
        readback.check_observed(self._setup, observed)
        readback.check_parameters(self._setup, observed)
        settings = {
            "device": min(observed.devices),
            "compute_dtype": observed.compute_dtype,
            "compiler": observed.compiler,
            "threads": observed.threads,
            **observed.settings,
            **readback.probe_arithmetic(self._runtime, self._setup),
        }
        return Inspected(settings, observed.warnings)

    def finish(self) -> Memory:
        # Measured first: checking the weights makes copies of them.
        memory = self._peak_memory()
        weights = self._trainer.weights()
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise CaseError("diverged", "the weights are no longer finite. Try a lower --lr")
        initial = initial_weights(self._setup.network, self._case.seed)
        trainable = trainable_names(self._setup.network)
        if all(np.array_equal(weights[name], initial[name]) for name in trainable):
            raise CaseError("failed", "the weights never moved, so no training was timed")
        return memory

    def evaluate(self, heartbeat: Callable[[], None]) -> Evaluated:
        start, correct = time.perf_counter(), 0
        for inputs, labels in batches.evaluation_batches(self._test, self._case.batch_size):
            logits = self._trainer.predict(inputs)[: len(labels)]
            if not np.isfinite(logits).all():
                raise CaseError("diverged", "the test outputs are not finite. Try a lower --lr")
            correct += int((logits.argmax(-1) == labels).sum())
            heartbeat()
        return Evaluated(correct / len(self._test.labels), time.perf_counter() - start)

    def _open_data(self, dataset: Dataset) -> batches.Feed:
        case = self._case
        if dataset.is_synthetic:
            return next(batches.synthetic_batches(dataset, case.batch_size, case.seed))
        splits = load_dataset(dataset)
        self._test = splits["test"]
        return batches.Stream(
            partial(
                batches.training_batches,
                splits["train"],
                case.batch_size,
                case.seed,
                case.epoch_size or dataset.samples("train"),
                case.shuffle_buffer,
            )
        )

    def _peak_memory(self) -> Memory:
        on_gpu = self._case.device == "gpu"
        device_bytes = self._runtime.peak_gpu_bytes() if on_gpu else None
        reason = "the framework does not report it" if on_gpu else "the device is the CPU"
        return Memory(
            peak_resident_bytes=peak_resident_bytes(),
            peak_device_bytes=device_bytes,
            device_reason=reason if device_bytes is None else None,
        )
