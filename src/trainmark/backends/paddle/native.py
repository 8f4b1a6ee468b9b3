"""A user's own `paddle.nn.Layer`."""

from functools import partial
from typing import Any

import numpy as np
import paddle

from trainmark.backends.base import Observed
from trainmark.backends.feeder import Feeder
from trainmark.backends.paddle.strategy import PaddleStrategy
from trainmark.backends.paddle.trainer import PaddleTrainer
from trainmark.models.own import Native
from trainmark.models.weights import LazyWeights, Weights


class PaddleNativeTrainer(PaddleTrainer):
    def __init__(self, native: Native, feeder: Feeder, strategy: PaddleStrategy) -> None:
        super().__init__(native.model.parameters(), feeder, strategy)
        self._model = native.model
        self._model.train()
        self._start_optimizer(native.optimizer)
        self._compile(self._model)
        self._compiled_parts = "forward, backward"
        # Its layers keep the layout that the user gave them.
        self._channels_last = False
        self._unwatched = self._model if self.setup.compiled else None
        self._has_own_step = native.step is not None
        if native.step:
            self._plain = partial(native.step, strategy.wrap_model(self._model), self._optimizer)
        else:
            assert native.loss
            self._plain = partial(native.loss, self._model)
            self._forward = strategy.wrap_loss(self._model, self._plain, may_skip_weights=True)

    def step(self, batch: Any) -> paddle.Tensor:
        if not self._has_own_step:
            return super().step(batch)
        with self._forward_context():
            return paddle.to_tensor(self._plain(batch)).detach()

    def weights(self) -> Weights:
        named = {n: each for n, each in self._model.named_parameters() if not each.stop_gradient}
        return LazyWeights(named, lambda name: np.array(named[name].astype("float32").numpy()))

    def observe(self) -> Observed:
        if not self.setup.compiled:
            # One more pass, since parts that the user has compiled would show no kernels.
            paddle.jit.enable_to_static(False)
            with self._autocast(), self._kernels.watching(self._model):
                self._plain(self._last_batch)
            paddle.jit.enable_to_static(True)
        return super().observe()
