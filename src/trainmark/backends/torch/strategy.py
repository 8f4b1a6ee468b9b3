"""What differs between PyTorch's strategies. Each overrides what it does unlike one device."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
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
    warnings: tuple[str, ...] = ()

    def barrier(self) -> None:
        pass

    def serve(self) -> None:
        raise NotImplementedError

    def rehearse(
        self, model: torch.nn.Module, weights: Callable[[], list[Any]], step: Callable[[Any], Any]
    ) -> None:
        """Comes before a user's model is wrapped. `step` takes the model, and finds gradients."""

    def exchanging(self) -> AbstractContextManager[Any]:
        """Encloses each step of a user's model."""
        return nullcontext()

    def mean_loss(self, loss: torch.Tensor) -> torch.Tensor:
        """Over the replicas."""
        return loss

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

    def optimizer(self, setup: Setup, parameters: list[Any], fuses: bool) -> Any:
        return make_optimizer(setup.optimizer, parameters, fuses)

    def consult_servers(self, optimizer: Any) -> list[int]:
        return []


class SingleDevice(TorchStrategy):
    """A process that has joined no others."""
