"""Parameter servers, and the optimizer that trainers use them by."""

import contextlib
import threading

import numpy as np

from support.numpy_backend.optimizer import FlatOptimizer
from trainmark.backends.shard import Shard, shard_sizes
from trainmark.errors import CaseError
from trainmark.models.optimizers import Optimizer
from trainmark.schema import wire


class _Tensor(np.ndarray):
    """With the methods that `Shard` calls."""

    clone, add_ = np.ndarray.copy, np.ndarray.__iadd__


class NumpyShard(Shard):
    def __init__(self, context, spec, weights):
        super().__init__(context)
        self._optimizer, self._flat = FlatOptimizer(spec, weights), weights

    def _apply(self, gradient):
        self._flat = self._optimizer.update(gradient)

    def _weights(self):
        return self._flat.view(_Tensor)


class _Server:
    def __init__(self, context):
        self._context, self._shard = context, None

    def answer(self, trainer, channel):
        with contextlib.suppress(ConnectionError):
            while True:
                match channel.receive():
                    case "push", gradient:
                        channel.send(values=self._shard.push(trainer, gradient.view(_Tensor)))
                    case "pull", _:
                        weights, applied = self._shard.pull()
                        channel.send(applied, weights)
                    case spec, weights:
                        spec = wire.unpack(spec, Optimizer)
                        self._shard = NumpyShard(self._context, spec, weights)
                        channel.send()


def serve(team):
    server = _Server(team.context)
    for trainer, channel in enumerate(team.trainers):
        threading.Thread(target=server.answer, args=(trainer, channel), daemon=True).start()


class ServedOptimizer:
    def __init__(self, team, spec, weights):
        if spec.clip and team.servers[1:]:
            raise CaseError("unsupported", "numpy clips gradients only with one server")
        self._servers = team.servers
        self._cuts = np.cumsum(shard_sizes(weights.size, len(team.servers)))[:-1]
        team.barrier()
        if team.context.rank == 0:
            self._ask(wire.pack(spec), weights)
        team.barrier()

    def update(self, gradient):
        return self._ask("push", gradient)[1]

    def pull(self):
        """How many gradients each server has applied, and the weights."""
        return self._ask("pull", np.zeros(0))

    def _ask(self, note, values):
        for server, piece in zip(self._servers, np.split(values, self._cuts), strict=True):
            server.send(note, piece)
        notes, pieces = zip(*(server.receive() for server in self._servers), strict=True)
        return list(notes), np.concatenate(pieces)
