"""Paddle's process groups, on gloo or NCCL."""

import os
import socket
from collections.abc import Sequence
from typing import Any, Literal

import paddle
from paddle import distributed
from paddle.base import core
from paddle.distributed.collective import _set_default_store

from trainmark.schema.rank_context import RankContext


class ProcessGroup:
    """Of all the processes, servers included."""

    def __init__(self, context: RankContext, backend: Literal["gloo", "nccl"]) -> None:
        self.context, self.backend = context, backend
        os.environ.update(
            PADDLE_TRAINER_ID=str(context.rank),
            PADDLE_TRAINERS_NUM=str(context.ranks),
            PADDLE_TRAINER_ENDPOINTS=",".join([*context.trainers, *context.servers]),
            PADDLE_CURRENT_ENDPOINT=context.endpoint,
            PADDLE_DISTRI_BACKEND=backend,
            FLAGS_selected_gpus=str(context.device_ids[0]),
        )
        distributed.init_parallel_env()

    def transport(self) -> str:
        """What the process group itself says. A ROCm build calls RCCL by NCCL's name."""
        name = str(distributed.get_backend()).lower()
        return "rccl" if name == "nccl" and paddle.is_compiled_with_rocm() else name

    def barrier(self, trainers: Any = None) -> None:
        """Takes the subgroup of the trainers, where there are other processes."""
        if len(self.context.trainers) > 1:
            token = paddle.zeros([1], "float32")
            token = token if self.backend == "nccl" else token.cpu()
            distributed.all_reduce(token, group=trainers)
            token.item()

    def subgroup(self, ranks: Sequence[int]) -> Any:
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
