"""Paddle's process groups, on gloo or NCCL."""

import os
from typing import Any

import paddle
from paddle import distributed

from trainmark.backends.seat import Seat
from trainmark.case import Device


class Team:
    def __init__(self, seat: Seat, device: Device) -> None:
        self.seat = seat
        self._uses_nccl = device == "gpu" and not seat.servers
        backend = "nccl" if self._uses_nccl else "gloo"
        self.engine = f"{'send and recv' if seat.servers else 'DataParallel'} on {backend}"
        os.environ.update(
            PADDLE_TRAINER_ID=str(seat.rank),
            PADDLE_TRAINERS_NUM=str(seat.ranks),
            PADDLE_TRAINER_ENDPOINTS=",".join([*seat.trainers, *seat.servers]),
            PADDLE_CURRENT_ENDPOINT=seat.endpoint,
            PADDLE_DISTRI_BACKEND=backend,
            FLAGS_selected_gpus=str(seat.device_ids[0]),
        )
        distributed.init_parallel_env()
        self._trainers: Any = None
        if seat.servers:
            trainers = list(range(len(seat.trainers)))
            self._trainers = distributed.new_group(trainers)
            self.servers = distributed.new_group(list(seat.server_ranks))
            # `send` and `recv` hang on a group of more than two.
            self.pairs = {
                (trainer, server): distributed.new_group([trainer, server])
                for trainer in trainers
                for server in seat.server_ranks
            }

    def barrier(self) -> None:
        if len(self.seat.trainers) > 1:
            token = paddle.zeros([1], "float32")
            token = token if self._uses_nccl else token.cpu()
            distributed.all_reduce(token, group=self._trainers)
            token.item()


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
