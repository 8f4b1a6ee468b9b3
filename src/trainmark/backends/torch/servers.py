"""Parameter servers on `torch.distributed.rpc`, and the optimizer that trainers use them by."""

import threading
from typing import Any

import torch
from torch import distributed
from torch.distributed import rpc

from trainmark.backends.setup import Setup
from trainmark.backends.shard import Shard, shard_sizes
from trainmark.backends.torch.optimizers import make_optimizer
from trainmark.backends.torch.team import Team
from trainmark.models.optimizers import Optimizer


class _TorchShard(Shard):
    def __init__(self, team: Team, weights: torch.Tensor, spec: Optimizer, tuning: bool) -> None:
        super().__init__(team.context)
        self._team, self._flat, self._clip = team, weights, spec.clip
        self._optimizer = make_optimizer(spec, [weights], tuning)

    def _weights(self) -> torch.Tensor:
        return self._flat

    def _apply(self, gradient: torch.Tensor) -> None:
        if self._clip and self.synchronous:
            squares = gradient.square().sum()
            distributed.all_reduce(squares, group=self._team.servers)
            gradient *= (self._clip / squares.sqrt()).clamp(max=1)
        self._flat.grad = gradient
        self._optimizer.step()
        self._flat.grad = None


class _Server:
    """What remote calls act on. RPC finds a function by its name, so this is one per process."""

    team: Team
    shard: _TorchShard
    is_up = threading.Event()


def serve(team: Team) -> None:
    _Server.team = team
    _Server.is_up.set()


def _load(weights: torch.Tensor, spec: Optimizer, tuning: bool) -> None:
    _Server.is_up.wait()
    _Server.shard = _TorchShard(_Server.team, weights, spec, tuning)


def _push(trainer: int, gradient: torch.Tensor) -> Any:
    return _Server.shard.push(trainer, gradient)


def _pull() -> tuple[torch.Tensor, int]:
    return _Server.shard.pull()


class ServedOptimizer:
    """Sends the gradients to the servers, and takes back the weights. Rank 0's come first."""

    def __init__(self, team: Team, setup: Setup, parameters: list[Any]) -> None:
        self._context, self._parameters = team.context, parameters
        self.defaults = {"fused": setup.tuning}
        self._lengths = [parameter.numel() for parameter in parameters]
        self._shards = shard_sizes(sum(self._lengths), len(team.context.servers))
        team.barrier()
        if team.context.rank == 0:
            pieces = self._split([parameter.detach() for parameter in parameters])
            self._ask(_load, [(piece, setup.optimizer, setup.tuning) for piece in pieces])
        team.barrier()
        self.pull()
        # Otherwise a quick trainer's first update could be in another's starting weights.
        team.barrier()

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        self._take(
            self._ask(_push, [(self._context.rank, each) for each in self._split(gradients)])
        )

    def pull(self) -> list[int]:
        answers = self._ask(_pull, [()] * len(self._shards))
        self._take([weights for weights, _ in answers])
        return [applied for _, applied in answers]

    def _ask(self, function: Any, arguments: list[Any]) -> list[Any]:
        servers = zip(self._context.server_ranks, arguments, strict=True)
        return list(torch.futures.wait_all([rpc.rpc_async(s, function, a) for s, a in servers]))

    def _split(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        pieces = torch.cat([each.to_dense().reshape(-1) for each in tensors]).split(self._shards)
        # RPC would send a view with all of its storage.
        return [piece.to("cpu", copy=len(pieces) > 1) for piece in pieces]

    def _take(self, pieces: list[torch.Tensor]) -> None:
        flat = (torch.cat(pieces) if pieces[1:] else pieces[0]).to(self._parameters[0].device)
        for parameter, values in zip(self._parameters, flat.split(self._lengths), strict=True):
            parameter.detach().copy_(values.view(parameter.shape))
