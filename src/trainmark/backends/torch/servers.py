"""Parameter servers on `torch.distributed.rpc`, and the optimizer that trainers use them by."""

import threading
from typing import Any

import torch
from torch import distributed
from torch.distributed import rpc

from trainmark.backends.setup import Setup
from trainmark.backends.shard import Shard, shard_sizes
from trainmark.backends.torch import process_group
from trainmark.backends.torch.optimizers import make_optimizer
from trainmark.backends.torch.strategy import TorchStrategy
from trainmark.models.optimizers import Optimizer
from trainmark.schema.rank_context import RankContext
from trainmark.schema.traits import strategy_traits

_SPARE_RPC_THREADS = 4
# The controller keeps the deadlines.
_A_DAY = 86_400.0


class ParameterServers(TorchStrategy):
    engine, transport = "rpc", "tensorpipe"
    updates_locally = False

    def __init__(self, context: RankContext) -> None:
        self.context = context
        # Synchronous servers clip the mean of all gradients themselves.
        self.clips_locally = not strategy_traits(context.strategy).synchronous
        process_group.init_process_group(context, "gloo")
        self._trainer_group = distributed.new_group(list(range(len(context.trainers))))
        self.server_group = distributed.new_group(list(context.server_ranks))
        options = rpc.TensorPipeRpcBackendOptions(
            init_method=process_group.init_method(context, "rpc"),
            # A synchronous push holds a thread until every trainer has pushed.
            num_worker_threads=len(context.trainers) + _SPARE_RPC_THREADS,
            rpc_timeout=_A_DAY,
            # The shared-memory transport polls without rest, and takes a core from training.
            _transports=["ibv", "uv"],
        )
        rpc.init_rpc(str(context.rank), None, context.rank, context.ranks, options)

    def barrier(self) -> None:
        process_group.barrier(self._trainer_group)

    def serve(self) -> None:
        _Server.strategy = self
        _Server.is_up.set()

    def optimizer(self, setup: Setup, parameters: list[Any], fuses: bool) -> Any:
        return RemoteOptimizer(self, setup, parameters)

    def consult_servers(self, optimizer: "RemoteOptimizer") -> list[int]:
        return optimizer.pull()


class _TorchShard(Shard):
    def __init__(
        self, strategy: ParameterServers, weights: torch.Tensor, spec: Optimizer, tuning: bool
    ) -> None:
        super().__init__(strategy.context)
        self._group, self._flat, self._clip = strategy.server_group, weights, spec.clip
        self._optimizer = make_optimizer(spec, [weights], tuning)

    def _weights(self) -> torch.Tensor:
        return self._flat

    def _apply(self, gradient: torch.Tensor) -> None:
        if self._clip and self.synchronous:
            squares = gradient.square().sum()
            distributed.all_reduce(squares, group=self._group)
            gradient *= (self._clip / squares.sqrt()).clamp(max=1)
        self._flat.grad = gradient
        self._optimizer.step()
        self._flat.grad = None


class _Server:
    """What remote calls act on. RPC finds a function by its name, so this is one per process."""

    strategy: ParameterServers
    shard: _TorchShard
    is_up = threading.Event()


def _load(weights: torch.Tensor, spec: Optimizer, tuning: bool) -> None:
    _Server.is_up.wait()
    _Server.shard = _TorchShard(_Server.strategy, weights, spec, tuning)


def _push(trainer: int, gradient: torch.Tensor) -> Any:
    return _Server.shard.push(trainer, gradient)


def _pull() -> tuple[torch.Tensor, int]:
    return _Server.shard.pull()


class RemoteOptimizer:
    """Sends the gradients to the servers, and takes back the weights. Rank 0's come first."""

    def __init__(self, strategy: ParameterServers, setup: Setup, parameters: list[Any]) -> None:
        self._context, self._parameters = strategy.context, parameters
        self.defaults = {
            "fused": setup.tuning and not any(each.is_complex() for each in parameters)
        }
        self._lengths = [parameter.numel() for parameter in parameters]
        # The ids of the weights that have had no gradient yet, for which zeros are sent.
        self.without_gradient = set(map(id, parameters))
        self._shards = shard_sizes(sum(self._lengths), len(strategy.context.servers))
        strategy.barrier()
        if strategy.context.rank == 0:
            pieces = self._split([parameter.detach() for parameter in parameters])
            self._ask(_load, [(piece, setup.optimizer, setup.tuning) for piece in pieces])
        strategy.barrier()
        self.pull()
        # Otherwise a quick trainer's first update could be in another's starting weights.
        strategy.barrier()

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        if self.without_gradient:
            self.without_gradient -= {id(p) for p in self._parameters if p.grad is not None}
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
            shaped = values.view(parameter.shape)
            parameter.detach().copy_(shaped if parameter.is_complex() else shaped.real)
