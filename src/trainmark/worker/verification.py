"""Trains a few steps in a framework and in the NumPy reference, and measures how they differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trainmark.backends.base import Runtime, Setup
from trainmark.case import Case
from trainmark.data.batches import Stream, synthetic_batches
from trainmark.data.dataset import Dataset
from trainmark.models.optimizers import SGD
from trainmark.models.weights import (
    Weights,
    initial_weights,
    parameter_count,
    tensors,
    trainable_names,
)
from trainmark.reference.training import ReferenceTrainer
from trainmark.worker import readback
from trainmark.worker.protocol import Check, Verified
from trainmark.worker.setup import make_setup

STEPS = 3
# docs/method.md gives the reason for each tolerance.
FLOAT64_TOLERANCE = 1e-6
FLOAT32_LOSS_TOLERANCE = 1e-4
FLOAT32_GRADIENT_TOLERANCE = 5e-2
FLOAT32_ADAM_UPDATE_TOLERANCE = 0.3


@dataclass(frozen=True)
class _Trace:
    losses: list[float]
    weights: Weights


def verify(
    runtime: Runtime, case: Case, dataset: Dataset, heartbeat: Callable[[], None]
) -> Verified:
    setup = make_setup(runtime, case, dataset)
    stream = Stream(partial(synthetic_batches, dataset, case.batch_size, case.seed))
    comparison = _Comparison(runtime, stream, initial_weights(setup.network, case.seed), heartbeat)
    return Verified((*comparison.in_float64(setup), *comparison.in_float32(setup)))


@dataclass(frozen=True)
class _Comparison:
    runtime: Runtime
    stream: Stream
    initial: Weights
    heartbeat: Callable[[], None]

    def in_float64(self, setup: Setup) -> list[Check]:
        found, parameters = self._train(replace(setup, precision="fp64"), STEPS)
        expected = self._train_reference(setup, STEPS)
        means = [tensor.name for tensor in tensors(setup.network) if tensor.name.endswith("/mean")]
        checks = [
            Check("parameter count", abs(parameters / parameter_count(setup.network) - 1), 0.0),
            Check("float64 losses", _loss_error(found, expected), FLOAT64_TOLERANCE),
            self._change(
                "float64 weights",
                found,
                expected,
                trainable_names(setup.network),
                FLOAT64_TOLERANCE,
            ),
        ]
        if means:
            checks.append(
                self._change("float64 running means", found, expected, means, FLOAT64_TOLERANCE)
            )
        return checks

    def in_float32(self, setup: Setup) -> list[Check]:
        """The timed path, whose kernels are not the float64 ones."""
        names, is_sgd = trainable_names(setup.network), isinstance(setup.optimizer, SGD)
        tolerance = FLOAT32_GRADIENT_TOLERANCE if is_sgd else FLOAT32_ADAM_UPDATE_TOLERANCE
        found, expected = self._train(setup, 1)[0], self._train_reference(setup, 1)
        checks = [
            Check("float32 first loss", _loss_error(found, expected), FLOAT32_LOSS_TOLERANCE),
            self._change("float32 update", found, expected, names, tolerance),
            self._frozen(found, expected, names),
        ]
        # A first SGD update is the gradient times the rate. Adam's is not, so swap SGD in.
        if not is_sgd:
            plain = replace(setup, optimizer=SGD(lr=1.0))
            found, expected = self._train(plain, 1)[0], self._train_reference(plain, 1)
        gradients = self._change(
            "float32 gradients", found, expected, names, FLOAT32_GRADIENT_TOLERANCE
        )
        return [*checks, gradients]

    def _train(self, setup: Setup, steps: int) -> tuple[_Trace, int]:
        trainer = self.runtime.build(setup)
        trainer.start(self.initial, self.stream)
        trainer.train(steps)
        trainer.wait()
        observed = trainer.observe()
        readback.check_observed(setup, observed)
        trace = _Trace(trainer.take_losses(), trainer.weights())
        trainer.close()
        self.heartbeat()
        return trace, observed.parameters

    def _train_reference(self, setup: Setup, steps: int) -> _Trace:
        reference = ReferenceTrainer(setup.network, setup.optimizer, self.initial)
        batches = self.stream.open()
        losses = [reference.step(next(batches)) for _ in range(steps)]
        self.heartbeat()
        return _Trace(losses, reference.weights)

    def _change(
        self, check: str, found: _Trace, expected: _Trace, names: list[str], tolerance: float
    ) -> Check:
        """The L2 difference of the tensors, over the norm of their whole expected change."""
        gaps = {
            name: np.linalg.norm(found.weights[name] - expected.weights[name]) for name in names
        }
        changes = [np.linalg.norm(expected.weights[name] - self.initial[name]) for name in names]
        error = float(np.linalg.norm(list(gaps.values())) / np.linalg.norm(changes))
        return Check(check, _finite(error), tolerance, max(gaps, key=lambda name: gaps[name]))

    def _frozen(self, found: _Trace, expected: _Trace, names: list[str]) -> Check:
        """A small tensor that stands still would hide within float32's tolerance."""
        frozen = [
            name
            for name in names
            if np.array_equal(found.weights[name], self.initial[name])
            and not np.allclose(expected.weights[name], self.initial[name], rtol=1e-6, atol=1e-9)
        ]
        return Check(
            "float32 frozen tensors", len(frozen) / len(names), 0.0, next(iter(frozen), None)
        )


def _loss_error(found: _Trace, expected: _Trace) -> float | None:
    return _finite(float(np.abs(np.divide(found.losses, expected.losses) - 1).max()))


def _finite(error: float) -> float | None:
    return error if math.isfinite(error) else None
