"""Paddle's process groups, on gloo or NCCL."""

import os
import socket
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import distributed
from paddle.base import core
from paddle.distributed.collective import _set_default_store

from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext


class Team:
    def __init__(self, context: RankContext, device: Device) -> None:
        self.context = context
        self._uses_nccl = device == "gpu" and not context.servers
        backend = "nccl" if self._uses_nccl else "gloo"
        self.engine = f"{'send and recv' if context.servers else 'DataParallel'} on {backend}"
        os.environ.update(
            PADDLE_TRAINER_ID=str(context.rank),
            PADDLE_TRAINERS_NUM=str(context.ranks),
            PADDLE_TRAINER_ENDPOINTS=",".join([*context.trainers, *context.servers]),
            PADDLE_CURRENT_ENDPOINT=context.endpoint,
            PADDLE_DISTRI_BACKEND=backend,
            FLAGS_selected_gpus=str(context.device_ids[0]),
        )
        distributed.init_parallel_env()
        self._trainers: Any = None
        if context.servers:
            trainers = range(len(context.trainers))
            self._trainers = self._group(trainers)
            self.servers = self._group(context.server_ranks)
            # `send` and `recv` hang on a group of more than two.
            self.pairs = {
                (trainer, server): self._group([trainer, server])
                for trainer in trainers
                for server in context.server_ranks
            }

    def transport(self) -> str:
        """What the process group itself says. A ROCm build calls RCCL by NCCL's name."""
        name = str(distributed.get_backend()).lower()
        return "rccl" if name == "nccl" and paddle.is_compiled_with_rocm() else name

    def barrier(self) -> None:
        if len(self.context.trainers) > 1:
            token = paddle.zeros([1], "float32")
            token = token if self._uses_nccl else token.cpu()
            distributed.all_reduce(token, group=self._trainers)
            token.item()

    def _group(self, ranks: Sequence[int]) -> Any:
        """With its own store: in a shared one, gloo reads an earlier group's addresses."""
        common = core.create_or_get_global_tcp_store()
        if self.context.rank in ranks and len(ranks) > 1:
            is_first, key = self.context.rank == ranks[0], f"store of {list(ranks)}"
            if is_first:
                with socket.socket() as free:
                    free.bind(("", 0))
                    port = free.getsockname()[1]
                common.set(key, f"{self.context.address}:{port}")
            common.wait(key)
            address, _, port = common.get(key).decode().partition(":")
            _set_default_store(core.TCPStore(address, int(port), is_first, len(ranks)))
        group = distributed.new_group(list(ranks))
        _set_default_store(common)
        return group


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
