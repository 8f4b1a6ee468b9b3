"""A user's own `paddle.nn.Layer`."""

from functools import partial
from typing import Any

import numpy as np
import paddle

from trainmark.backends.base import Observed, narrowest
from trainmark.backends.feeder import Feeder
from trainmark.backends.paddle.trainer import PaddleTrainer, dtype_name
from trainmark.models.own import Native
from trainmark.models.weights import Weights


class PaddleNativeTrainer(PaddleTrainer):
    def __init__(self, native: Native, feeder: Feeder) -> None:
        super().__init__(native.model.parameters(), feeder)
        self._model = native.model
        self._model.train()
        self._start_optimizer(native.optimizer)
        self._compile(self._model)
        self._compiled_parts = "forward, backward"
        self._own_step = native.step and partial(native.step, self._model, self._optimizer)
        if native.loss:
            self._forward = partial(native.loss, self._model)

    def step(self, batch: Any) -> paddle.Tensor:
        if not self._own_step:
            return super().step(batch)
        with self._autocast():
            return paddle.to_tensor(self._own_step(batch)).detach()

    def weights(self) -> Weights:
        named = self._model.named_parameters()
        return {name: np.array(each.astype("float32").numpy()) for name, each in named}

    def observe(self) -> Observed:
        seen: set[str] = set()
        hooks = [
            layer.register_forward_post_hook(lambda _layer, _in, out: seen.add(dtype_name(out)))
            for layer in self._model.sublayers(include_self=True)
        ]
        # One more pass, uncompiled, since a static graph runs no hooks.
        paddle.jit.enable_to_static(False)
        with self._autocast():
            (self._own_step or self._forward)(self._last_batch)
        paddle.jit.enable_to_static(True)
        for hook in hooks:
            hook.remove()
        return self._observed(narrowest(seen))
