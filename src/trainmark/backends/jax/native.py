"""A user's own JAX parameters, with their loss or step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trainmark.backends.jax import optimizers
from trainmark.backends.jax.feeder import JaxFeeder
from trainmark.backends.jax.program import TF32, Product
from trainmark.backends.jax.strategy import JaxStrategy
from trainmark.backends.jax.trainer import JaxTrainer, State
from trainmark.backends.layer_types import narrowest
from trainmark.errors import CaseError
from trainmark.models.own import Native
from trainmark.models.weights import Array, LazyWeights, Weights


class JaxNativeTrainer(JaxTrainer):
    def __init__(self, native: Native, feeder: JaxFeeder, strategy: JaxStrategy) -> None:
        super().__init__(feeder, strategy)
        self._native = native
        if native.step and self.setup.mixed:
            raise CaseError("unsupported", "a JAX step chooses its own types; return a 'loss'")
        own = native.optimizer
        if native.step:
            optimizer = own
        elif own:
            optimizer = own.init(native.model)
        else:
            optimizer = optimizers.initial_moments(
                self.setup.optimizer, native.model, np.zeros_like
            )
        # Copies, so that donating them spares the user's arrays, which may also share memory.
        start = (native.model, optimizer)
        parameters, optimizer = jax.tree.map(np.array, strategy.broadcast(start))
        self._start(parameters, None, optimizer)

    def weights(self) -> Weights:
        def fetch(name: str) -> Array:
            leaf = jax.tree.leaves(self._state.parameters)[int(name)]
            return self._on_host(leaf).astype(np.float32, copy=False)

        return LazyWeights(map(str, range(len(jax.tree.leaves(self._state.parameters)))), fetch)

    def _compute_dtype(self, products: list[Product]) -> str | None:
        return narrowest("float32" if each.dtype == TF32 else each.dtype for each in products)

    def _distributed_step(self, state: State, batch: Any) -> tuple[State, Any]:
        run = self._strategy.run_globally if self._native.step else self._strategy.run_per_replica
        return run(self._pure_step, state, batch)

    def _pure_step(self, state: State, batch: Any) -> tuple[State, Any]:
        if not self._native.step:
            return super()._pure_step(state, batch)
        parameters, optimizer, loss = self._native.step(state.parameters, state.optimizer, batch)
        return state._replace(parameters=parameters, optimizer=optimizer), loss

    def _loss(self, parameters: Any, state: State, batch: Any) -> tuple[Any, Any]:
        assert self._native.loss
        if self.setup.mixed:
            parameters, batch = jax.tree.map(self._narrowed, (parameters, batch))
        return self._native.loss(parameters, batch).astype(self.setup.weight_dtype), None

    def _narrowed(self, values: Any) -> Any:
        is_float = jnp.issubdtype(values.dtype, jnp.floating)
        return values.astype(self.setup.compute_dtype) if is_float else values

    def _update(self, state: State, gradients: Any) -> tuple[Any, Any]:
        if not self._native.optimizer:
            return super()._update(state, gradients)
        changes, optimizer = self._native.optimizer.update(
            gradients, state.optimizer, state.parameters
        )
        return jax.tree.map(jnp.add, state.parameters, changes), optimizer
