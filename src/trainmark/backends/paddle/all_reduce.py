"""Replicas that all-reduce: `DataParallel` on gloo or NCCL."""

from collections.abc import Callable
from typing import Any

import paddle

from trainmark.backends.paddle.process_group import ProcessGroup
from trainmark.backends.paddle.strategy import PaddleStrategy
from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext


class AllReduce(PaddleStrategy):
    def __init__(self, context: RankContext, device: Device) -> None:
        self._world = ProcessGroup(context, "nccl" if device == "gpu" else "gloo")
        self.engine = f"DataParallel on {self._world.backend}"
        self.transport = self._world.transport()

    def barrier(self) -> None:
        self._world.barrier()

    def wrap_model(self, model: paddle.nn.Layer) -> Any:
        return Replicated(model, find_unused_parameters=True)

    def wrap_loss(
        self, model: paddle.nn.Layer, loss: Callable[[Any], Any], may_skip_weights: bool
    ) -> Any:
        return Replicated(WithLoss(model, loss), find_unused_parameters=may_skip_weights)


class Replicated(paddle.DataParallel):
    """Passes unknown attributes on, since a user's code expects the user's own model."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("_layers"), name)


class WithLoss(paddle.nn.Layer):
    """`DataParallel` must enclose the whole forward pass, and that is a function of the batch."""

    def __init__(self, model: paddle.nn.Layer, loss: Any) -> None:
        super().__init__()
        self.model, self._loss = model, loss

    def forward(self, batch: Any) -> Any:
        return self._loss(batch)
