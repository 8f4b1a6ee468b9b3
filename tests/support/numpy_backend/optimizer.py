"""The reference's update, on all trainable weights end to end."""

import numpy as np

from trainmark.models.layers import Identity
from trainmark.models.reference.training import ReferenceTrainer


class FlatOptimizer(ReferenceTrainer):
    def __init__(self, spec, weights):
        super().__init__(Identity(), spec, {"all": weights}, 1)
        self._dtype = weights.dtype

    def update(self, gradient):
        """The new weights."""
        if clip := self._optimizer.clip:
            gradient = gradient * min(1.0, clip / np.linalg.norm(gradient))
        self._updates += 1
        self.weights["all"] = self._updated("all", gradient).astype(self._dtype)
        return self.weights["all"]
