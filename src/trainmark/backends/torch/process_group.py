"""PyTorch's default process group, which every strategy of several processes starts with."""

from typing import Any

import torch
from torch import distributed

from trainmark.schema.rank_context import RankContext


def init_process_group(context: RankContext, backend: str) -> None:
    distributed.init_process_group(
        backend, init_method(context, "groups"), rank=context.rank, world_size=context.ranks
    )


def init_method(context: RankContext, purpose: str) -> str:
    # The TCP store listens on every interface, and asks DNS about its peers.
    if context.meeting_file:
        return f"file://{context.meeting_file}-{purpose}"
    return f"tcp://{context.trainers[0]}"


def barrier(group: Any = None) -> None:
    # On gloo even with GPUs, so that it puts no work on them.
    distributed.all_reduce(torch.zeros(1), group=group)
