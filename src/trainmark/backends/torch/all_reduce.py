"""PyTorch's process groups: DDP on gloo or NCCL, and RPC for parameter servers."""

from typing import Any

import torch
from torch import distributed
from torch.distributed import rpc

from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext

_SPARE_RPC_THREADS = 4
# The controller keeps the deadlines.
_A_DAY = 86_400.0


class Team:
    def __init__(self, context: RankContext, device: Device) -> None:
        self.context = context
        uses_nccl = device == "gpu" and not context.servers
        if uses_nccl:
            torch.cuda.set_device(context.device_ids[0])
        # ROCm's builds answer to NCCL's name.
        collectives = ("rccl" if torch.version.hip else "nccl") if uses_nccl else "gloo"
        self.transport = "tensorpipe" if context.servers else collectives
        self.engine = "rpc" if context.servers else f"DDP on {collectives}"
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if uses_nccl else "gloo",
            self._meeting("groups"),
            rank=context.rank,
            world_size=context.ranks,
        )
        self._trainers: Any = None
        if context.servers:
            self._trainers = distributed.new_group(list(range(len(context.trainers))))
            self.servers = distributed.new_group(list(context.server_ranks))
            options = rpc.TensorPipeRpcBackendOptions(
                init_method=self._meeting("rpc"),
                # A synchronous push holds a thread until every trainer has pushed.
                num_worker_threads=len(context.trainers) + _SPARE_RPC_THREADS,
                rpc_timeout=_A_DAY,
                # The shared-memory transport polls without rest, and takes a core from training.
                _transports=["ibv", "uv"],
            )
            rpc.init_rpc(str(context.rank), None, context.rank, context.ranks, options)

    def barrier(self) -> None:
        # On gloo even with GPUs, so that it puts no work on them.
        distributed.all_reduce(torch.zeros(1), group=self._trainers)

    def _meeting(self, purpose: str) -> str:
        # The TCP store listens on every interface, and asks DNS about its peers.
        if self.context.meeting_file:
            return f"file://{self.context.meeting_file}-{purpose}"
        return f"tcp://{self.context.trainers[0]}"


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
