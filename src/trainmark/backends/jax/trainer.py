"""The JAX training step."""

import contextlib
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trainmark.backends.base import LoopTrainer, Observed, Setup
from trainmark.backends.jax import optimizers
from trainmark.backends.jax.network import ForwardPass, Tensors
from trainmark.data.batches import Batch
from trainmark.models.weights import Array, Weights, trainable_names

_PRODUCT_TYPE = re.compile(r"= (\w+)\[[^=]*? (?:dot|convolution)\(")


class State(NamedTuple):
    parameters: Tensors
    statistics: Tensors
    moments: optimizers.Moments
    loss_scale: optimizers.LossScale | None


class JaxTrainer(LoopTrainer):
    def __init__(self, setup: Setup, device: Any) -> None:
        super().__init__()
        self._setup, self._device = setup, device
        self._traces = 0
        self._step = jax.jit(self._pure_step, donate_argnums=(0,) if setup.tuning else ())
        self._predict = jax.jit(self._pure_predict)

    def reset(self, weights: Weights) -> None:
        setup = self._setup
        # Copies: the CPU device may use an array's memory in place, and the step overwrites it.
        statistics = {name: values.astype(setup.weight_dtype) for name, values in weights.items()}
        parameters = {name: statistics.pop(name) for name in trainable_names(setup.network)}
        scaled = setup.precision == "fp16"
        state = State(
            parameters,
            statistics,
            optimizers.initial_moments(setup.optimizer, parameters),
            optimizers.initial_loss_scale(setup.loss_scale) if scaled else None,
        )
        self._state: State = jax.device_put(state, self._device)

    def place(self, batch: Batch) -> Any:
        self._placed = jax.device_put(tuple(batch), self._device)
        return self._placed

    def step(self, inputs: Any, labels: Any) -> Any:
        self._state, loss = self._step(self._state, inputs, labels)
        return loss

    def wait(self) -> None:
        jax.block_until_ready((self._state, self._losses[-1:]))

    def predict(self, inputs: Array) -> Array:
        return np.array(self._predict(self._state, jax.device_put(inputs, self._device)))

    def weights(self) -> Weights:
        tensors = {**self._state.parameters, **self._state.statistics}
        return {name: np.array(tensor) for name, tensor in tensors.items()}

    def observe(self) -> Observed:
        parameters = self._state.parameters.values()
        compiled = not jax.config.jax_disable_jit
        return Observed(
            devices=frozenset(device.platform for p in parameters for device in p.devices()),
            compute_dtype=self._logits_dtype,
            compiler="xla" if compiled else None,
            threads=_pool_threads() if self._setup.device == "cpu" else None,
            parameters=sum(tensor.size for tensor in parameters),
            settings={
                "compiled_parts": "forward, loss, backward, update" if compiled else None,
                "channels_last": True,
                "donated_buffers": self._setup.tuning,
                "matmul_precision": str(jax.config.jax_default_matmul_precision),
            },
            warnings=self._widening_warnings(),
        )

    def compilations(self) -> int:
        return self._traces

    def skipped_updates(self) -> int:
        return int(self._state.loss_scale.skipped) if self._state.loss_scale else 0

    def _widening_warnings(self) -> tuple[str, ...]:
        if not self._setup.mixed or self._setup.device != "cpu":
            return ()
        program = self._step.lower(self._state, *self._placed).compile().as_text()
        if set(_PRODUCT_TYPE.findall(program)) != {"f32"}:
            return ()
        return (
            f"XLA rounds to {self._setup.precision} but multiplies in float32 on this CPU, "
            "so expect no gain over fp32",
        )

    def _pure_step(self, state: State, inputs: Any, labels: Any) -> tuple[State, Any]:
        self._traces += 1
        setup, scale = self._setup, state.loss_scale

        def objective(parameters: Tensors) -> tuple[Any, tuple[Any, Tensors]]:
            forward = ForwardPass(parameters, state.statistics, training=True)
            logits = forward.apply(setup.network, inputs.astype(setup.compute_dtype))
            self._logits_dtype: str = logits.dtype.name
            log_chances = jax.nn.log_softmax(logits.astype(setup.weight_dtype))
            loss = -jnp.take_along_axis(log_chances, labels[:, None], axis=1).mean()
            return loss * scale.scale if scale else loss, (loss, forward.statistics)

        gradients, (loss, statistics) = jax.grad(objective, has_aux=True)(state.parameters)
        if scale:
            gradients = {name: gradient / scale.scale for name, gradient in gradients.items()}
        updated = optimizers.update(setup.optimizer, state.parameters, gradients, state.moments)
        if scale:
            finite = jnp.stack([jnp.isfinite(g).all() for g in gradients.values()]).all()
            unchanged = (state.parameters, state.moments)
            updated = jax.tree.map(lambda new, old: jnp.where(finite, new, old), updated, unchanged)
            scale = optimizers.next_loss_scale(scale, finite, dynamic=setup.loss_scale is None)
        return State(updated[0], statistics, updated[1], scale), loss

    def _pure_predict(self, state: State, inputs: Any) -> Any:
        forward = ForwardPass(state.parameters, state.statistics, training=False)
        logits = forward.apply(self._setup.network, inputs.astype(self._setup.compute_dtype))
        return logits.astype(self._setup.weight_dtype)


def _pool_threads() -> int | None:
    """JAX cannot report its thread count, so count the pool's threads by their name."""
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            count += name.read_text().strip() == "tf_XLAEigen"
    return count or None
