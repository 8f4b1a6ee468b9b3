"""Replicas that all-reduce: DDP on gloo or NCCL."""

from collections.abc import Callable
from typing import Any

import torch

from trainmark.backends.setup import Setup
from trainmark.backends.torch import process_group
from trainmark.backends.torch.strategy import TorchStrategy
from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext


class AllReduce(TorchStrategy):
    def __init__(self, context: RankContext, device: Device) -> None:
        backend = self.transport = "gloo"
        if device == "gpu":
            torch.cuda.set_device(context.device_ids[0])
            # ROCm's builds answer to NCCL's name.
            backend, self.transport = "cpu:gloo,cuda:nccl", "rccl" if torch.version.hip else "nccl"
        self.engine = f"DDP on {self.transport}"
        process_group.init_process_group(context, backend)

    def barrier(self) -> None:
        process_group.barrier()

    def wrap_model(self, model: torch.nn.Module, setup: Setup) -> Any:
        return Replicated(model, setup.tuning, may_skip_weights=True)

    def wrap_loss(
        self,
        model: torch.nn.Module,
        loss: Callable[[Any], Any],
        setup: Setup,
        may_skip_weights: bool,
    ) -> Any:
        return Replicated(WithLoss(model, loss), setup.tuning, may_skip_weights)


class Replicated(torch.nn.parallel.DistributedDataParallel):
    """Passes unknown attributes on, since a user's step expects the user's own model."""

    def __init__(self, module: torch.nn.Module, tuning: bool, may_skip_weights: bool) -> None:
        super().__init__(
            module,
            # Normalisation keeps each replica's own statistics.
            broadcast_buffers=False,
            gradient_as_bucket_view=tuning,
            find_unused_parameters=may_skip_weights,
        )

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("module"), name)


class WithLoss(torch.nn.Module):
    """DDP must enclose the whole forward pass, and that is a function of the batch."""

    def __init__(self, model: torch.nn.Module, loss: Any) -> None:
        super().__init__()
        self.model, self._loss = model, loss

    def forward(self, batch: Any) -> Any:
        return self._loss(batch)
