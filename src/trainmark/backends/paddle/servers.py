"""Parameter servers on Paddle's `send` and `recv`, since its wheels hold no server of their own."""

import dataclasses
import json
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
import paddle
from paddle import distributed

from trainmark.backends.paddle.optimizers import make_optimizer
from trainmark.backends.paddle.process_group import ProcessGroup
from trainmark.backends.paddle.strategy import PaddleStrategy
from trainmark.backends.setup import Setup
from trainmark.backends.shard import Shard, shard_sizes
from trainmark.models.optimizers import Optimizer
from trainmark.schema import wire
from trainmark.schema.rank_context import RankContext
from trainmark.schema.traits import strategy_traits

# Each request starts with a header of this many bytes, as `recv` must know the size beforehand.
_HEADER_BYTES = 512


class ParameterServers(PaddleStrategy):
    engine = "send and recv on gloo"
    updates_locally = False

    def __init__(self, context: RankContext) -> None:
        self.context, self._world = context, ProcessGroup(context, "gloo")
        self.transport = self._world.transport()
        trainers = range(len(context.trainers))
        self._trainer_group = self._world.subgroup(trainers)
        self.server_group = self._world.subgroup(context.server_ranks)
        # `send` and `recv` hang on a group of more than two.
        self.pairs = {
            (trainer, server): self._world.subgroup([trainer, server])
            for trainer in trainers
            for server in context.server_ranks
        }

    def barrier(self) -> None:
        self._world.barrier(self._trainer_group)

    def serve(self) -> None:
        Server(self).serve()

    def optimizer(self, setup: Setup, parameters: list[Any]) -> Any:
        return RemoteOptimizer(self, setup, parameters)

    def consult_servers(self, optimizer: "RemoteOptimizer") -> list[int]:
        return optimizer.pull()


class _Channel:
    """Between one trainer and one server."""

    def __init__(self, group: Any, peer: int) -> None:
        self._group, self._peer = group, peer

    def send(self, tensor: paddle.Tensor) -> None:
        distributed.send(tensor, self._peer, self._group)

    def receive(self, size: int, dtype: Any) -> paddle.Tensor:
        tensor = paddle.to_tensor(np.empty(0), place="cpu").new_empty([size], dtype=dtype)
        distributed.recv(tensor, self._peer, self._group)
        return tensor

    def send_header(self, *fields: Any) -> None:
        header = np.frombuffer(json.dumps(fields).encode().ljust(_HEADER_BYTES), np.uint8)
        self.send(paddle.to_tensor(header, place="cpu"))

    def receive_header(self) -> Any:
        return json.loads(self.receive(_HEADER_BYTES, "uint8").numpy().tobytes())


class _PaddleShard(Shard):
    def __init__(self, server: "Server", weights: paddle.Tensor, spec: Optimizer) -> None:
        super().__init__(server.strategy.context)
        self._server, self._clip = server, spec.clip
        self._flat = paddle.create_parameter(weights.shape, weights.dtype)
        self._flat.set_value(weights)
        self._optimizer = make_optimizer(dataclasses.replace(spec, clip=None), [self._flat])
        self.size, self.dtype = weights.shape[0], weights.dtype

    def _weights(self) -> paddle.Tensor:
        return self._flat.detach()

    def _apply(self, gradient: paddle.Tensor) -> None:
        self._server.on_main_thread(lambda: self._update(gradient))

    def _update(self, gradient: paddle.Tensor) -> None:
        strategy = self._server.strategy
        if self._clip and self.synchronous:
            squares = gradient.square().sum().reshape([1])
            if len(strategy.context.servers) > 1:
                distributed.all_reduce(squares, group=strategy.server_group)
            gradient = _clipped(gradient, squares, self._clip)
        self._optimizer.apply_gradients([(self._flat, gradient)])


class Server:
    """A thread talks to each trainer. Updates run on the main one, which has Paddle's settings."""

    def __init__(self, strategy: ParameterServers) -> None:
        self.strategy = strategy
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._shard: _PaddleShard

    def serve(self) -> None:
        for trainer in range(len(self.strategy.context.trainers)):
            threading.Thread(target=self._serve_trainer, args=(trainer,), daemon=True).start()
        while True:
            task, outcome = self._tasks.get()
            with paddle.no_grad():
                outcome.set_result(task())

    def on_main_thread(self, task: Callable[[], Any]) -> Any:
        outcome: Future[Any] = Future()
        self._tasks.put((task, outcome))
        return outcome.result()

    def _serve_trainer(self, trainer: int) -> None:
        channel = _Channel(self.strategy.pairs[trainer, self.strategy.context.rank], trainer)
        fault: Future[None] = Future()
        try:
            while True:
                self._answer(trainer, channel, *channel.receive_header())
        except Exception as error:
            fault.set_exception(error)
            self.on_main_thread(fault.result)

    def _answer(self, trainer: int, channel: _Channel, request: str, *details: Any) -> None:
        if request == "push":
            channel.send(
                self._shard.push(trainer, channel.receive(self._shard.size, self._shard.dtype))
            )
        elif request == "pull":
            weights, applied = self._shard.pull()
            channel.send_header(applied)
            channel.send(weights)
        else:
            size, dtype, spec = details
            weights, spec = channel.receive(size, dtype), wire.unpack(spec, Optimizer)
            self._shard = self.on_main_thread(lambda: _PaddleShard(self, weights, spec))
            channel.send_header("loaded")


class RemoteOptimizer:
    """Sends the gradients to the servers, and takes back the weights. Rank 0's come first."""

    def __init__(self, strategy: ParameterServers, setup: Setup, parameters: list[Any]) -> None:
        context, self._parameters, self._dtype = strategy.context, parameters, setup.weight_dtype
        # Synchronous servers clip the mean of all gradients themselves.
        self._clip = None if strategy_traits(context.strategy).synchronous else setup.optimizer.clip
        self._channels = [
            _Channel(strategy.pairs[context.rank, server], server)
            for server in context.server_ranks
        ]
        self._lengths = [int(parameter.size) for parameter in parameters]
        # The ids of the weights that have had no gradient yet, for which zeros are sent.
        self.without_gradient = set(map(id, parameters))
        self._sizes = shard_sizes(sum(self._lengths), len(self._channels))
        strategy.barrier()
        if context.rank == 0:
            for channel, piece in self._split(_flattened(parameters)):
                channel.send_header("load", len(piece), self._dtype, wire.pack(setup.optimizer))
                channel.send(piece)
                channel.receive_header()
        strategy.barrier()
        self.pull()
        # Otherwise a quick trainer's first update could be in another's starting weights.
        strategy.barrier()

    def clear_grad(self, set_to_zero: bool) -> None:
        for parameter in self._parameters:
            parameter.clear_gradient(set_to_zero)

    def step(self) -> None:
        if self.without_gradient:
            self.without_gradient -= {id(p) for p in self._parameters if p.grad is not None}
        gradient = _flattened(
            [
                paddle.zeros_like(each) if each.grad is None else each.grad
                for each in self._parameters
            ]
        )
        if self._clip:
            gradient = _clipped(gradient, gradient.square().sum(), self._clip)
        for channel, piece in self._split(gradient):
            channel.send_header("push")
            channel.send(piece)
        self._take_weights()

    def pull(self) -> list[int]:
        for channel in self._channels:
            channel.send_header("pull")
        applied = [channel.receive_header()[0] for channel in self._channels]
        self._take_weights()
        return applied

    def _split(self, flat: paddle.Tensor) -> list[tuple[_Channel, paddle.Tensor]]:
        return list(zip(self._channels, paddle.split(flat.cpu(), self._sizes), strict=True))

    def _take_weights(self) -> None:
        expected = zip(self._channels, self._sizes, strict=True)
        flat = paddle.concat([channel.receive(size, self._dtype) for channel, size in expected])
        pieces = paddle.split(flat.to(self._parameters[0].place), self._lengths)
        with paddle.no_grad():
            for parameter, values in zip(self._parameters, pieces, strict=True):
                paddle.assign(values.reshape(parameter.shape), parameter)


def _flattened(tensors: list[Any]) -> paddle.Tensor:
    return paddle.concat([tensor.detach().flatten() for tensor in tensors])


def _clipped(gradient: paddle.Tensor, squares: paddle.Tensor, longest: float) -> paddle.Tensor:
    return gradient * (longest / squares.sqrt()).clip(max=1)
