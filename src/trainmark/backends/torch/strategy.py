"""What differs between PyTorch's strategies. Each overrides what it does unlike one device."""

from collections.abc import Callable
from typing import Any

import torch

from trainmark.backends.setup import Setup
from trainmark.backends.torch.optimizers import make_optimizer


class TorchStrategy:
    # The framework's mechanism, and what carries the gradients.
    engine: str | None = None
    transport: str | None = None
    # Whether the update runs in this process, where a compiler can reach it.
    updates_locally = True
    # Whether a trainer clips its gradients before the update.
    clips_locally = True

    def barrier(self) -> None:
        pass

    def serve(self) -> None:
        raise NotImplementedError

    def wrap_model(self, model: torch.nn.Module, setup: Setup) -> Any:
        """For a user's own step."""
        return model

    def wrap_loss(
        self,
        model: torch.nn.Module,
        loss: Callable[[Any], Any],
        setup: Setup,
        may_skip_weights: bool,
    ) -> Any:
        """`loss` runs the model on a batch."""
        return loss

    def optimizer(self, setup: Setup, parameters: list[Any], fuses: bool, own: Any) -> Any:
        return own or make_optimizer(setup.optimizer, parameters, fuses)

    def consult_servers(self, optimizer: Any) -> list[int]:
        return []


class SingleDevice(TorchStrategy):
    """A process that has joined no others."""
