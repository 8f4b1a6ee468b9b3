"""What differs between Paddle's strategies. Each overrides what it does unlike one device."""

from collections.abc import Callable
from typing import Any

import paddle

from trainmark.backends.paddle.optimizers import make_optimizer
from trainmark.backends.setup import Setup


class PaddleStrategy:
    # The framework's mechanism, and what carries the gradients.
    engine: str | None = None
    transport: str | None = None

    def barrier(self) -> None:
        pass

    def serve(self) -> None:
        raise NotImplementedError

    def wrap_model(self, model: paddle.nn.Layer) -> Any:
        """For a user's own step."""
        return model

    def wrap_loss(
        self, model: paddle.nn.Layer, loss: Callable[[Any], Any], may_skip_weights: bool
    ) -> Any:
        """`loss` runs the model on a batch."""
        return loss

    def optimizer(self, setup: Setup, parameters: list[Any], own: Any) -> Any:
        return own or make_optimizer(setup.optimizer, parameters)

    def consult_servers(self, optimizer: Any) -> list[int]:
        return []


class SingleDevice(PaddleStrategy):
    """A process that has joined no others."""
