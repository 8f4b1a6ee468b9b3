"""A trainer that only takes its batches, to time the input pipeline alone."""

from typing import Any

from trainmark.backends.base import Observed, Trainer
from trainmark.models.weights import Weights


class InputOnlyTrainer(Trainer):
    trains = False

    def step(self, batch: Any) -> None:
        return None

    def wait(self) -> None:
        self._losses.clear()
        self.feeder.wait(self._last_batch)

    def weights(self) -> Weights:
        return {}

    def observe(self) -> Observed:
        return Observed(
            devices=frozenset([self.setup.device]),
            compute_dtype=None,
            compiler=None,
            threads=None,
            parameters=0,
        )

    def compilations(self) -> int:
        return 0

    def skipped_updates(self) -> int:
        return 0
