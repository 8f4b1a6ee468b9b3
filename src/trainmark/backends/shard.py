"""A parameter server's part of the weights, for frameworks that have no server of their own."""

import threading
from abc import ABC, abstractmethod
from typing import Any

from trainmark.schema.rank_context import RankContext
from trainmark.schema.traits import strategy_traits


def shard_sizes(weights: int, servers: int) -> list[int]:
    """All weights end to end are cut evenly, so that one large tensor loads no server more."""
    return [weights // servers + (server < weights % servers) for server in range(servers)]


class Shard(ABC):
    """Each trainer's requests come on a thread of their own."""

    def __init__(self, context: RankContext) -> None:
        self.synchronous = strategy_traits(context.strategy).synchronous
        self._lock = threading.Lock()
        self._round = threading.Barrier(len(context.trainers), self._apply_round)
        self._pushed: dict[int, Any] = {}
        self._applied = 0

    @abstractmethod
    def _apply(self, gradient: Any) -> None: ...

    @abstractmethod
    def _weights(self) -> Any:
        """The tensor itself."""

    def push(self, trainer: int, gradient: Any) -> Any:
        """The weights, once this gradient is in them."""
        if self.synchronous:
            self._pushed[trainer] = gradient
            self._round.wait()
            # They cannot change until every trainer has taken them and pushed again.
            return self._weights()
        with self._lock:
            self._apply(gradient)
            self._applied += 1
            return self._weights().clone()

    def pull(self) -> tuple[Any, int]:
        """The weights, and how many gradients are in them."""
        with self._lock:
            return self._weights().clone(), self._applied

    def _apply_round(self) -> None:
        first, *others = (self._pushed.pop(trainer) for trainer in sorted(self._pushed))
        for gradient in others:
            first.add_(gradient)
        self._apply(first / (1 + len(others)))
        self._applied += 1 + len(others)
