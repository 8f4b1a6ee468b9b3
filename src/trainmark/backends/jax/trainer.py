"""The JAX training step."""

import contextlib
import os
import re
from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trainmark.backends.base import Observed, Score, Trainer, TreeTrainer
from trainmark.backends.jax import optimizers
from trainmark.backends.jax.feeder import JaxFeeder
from trainmark.backends.jax.network import ForwardPass
from trainmark.backends.jax.team import REPLICAS, Team
from trainmark.backends.setup import Tree
from trainmark.case import PADDING
from trainmark.models.weights import Weights, trainable_names

_PRODUCT_TYPE = re.compile(r"= (\w+)\[[^=]*? (?:dot|convolution)\(")
# Left out: YNNPACK's convolutions, which train at about half the rate of Eigen's.
_CPU_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    )
}


class State(NamedTuple):
    parameters: Any
    statistics: Any
    optimizer: Any
    loss_scale: optimizers.LossScale | None
    steps: Any


class JaxTrainer(Trainer):
    feeder: JaxFeeder

    def __init__(self, feeder: JaxFeeder, team: Team | None, loss_weight: float = 1) -> None:
        super().__init__(feeder)
        self._team, self._donate, self._loss_weight = team, feeder.setup.tuning, loss_weight
        self._traces = 0
        self._state = State(None, None, None, None, None)
        self._options = _cpu_options() if self._donate and self.setup.device == "cpu" else None
        self._step = jax.jit(
            self._counted_step,
            donate_argnums=(0,) if self._donate else (),
            compiler_options=self._options,
        )

    def step(self, batch: Any) -> Any:
        self._state, loss = self._step(self._state, self._global(batch))
        self.feeder.pending = self._state
        return loss

    def compilations(self) -> int:
        return self._traces

    def skipped_updates(self) -> int:
        return int(self._state.loss_scale.skipped) if self._state.loss_scale else 0

    @abstractmethod
    def _loss(self, parameters: Any, state: State, batch: Any) -> tuple[Any, Any]:
        """The loss, and the new running statistics."""

    def _update(self, state: State, gradients: Any) -> tuple[Any, Any]:
        return optimizers.update(self.setup.optimizer, state.parameters, gradients, state.optimizer)

    def _start(self, parameters: Any, statistics: Any, optimizer: Any) -> None:
        scaled = self.setup.precision == "fp16"
        scale = optimizers.initial_loss_scale(self.setup.loss_scale) if scaled else None
        scale = self._own(self._state.loss_scale) or scale
        state = self.feeder.to_device(State(parameters, statistics, optimizer, scale, np.int32(0)))
        self._state = self._team.replicate(state) if self._team else state

    def _own(self, values: Any) -> Any:
        return self._team.own(values) if self._team else values

    def _global(self, batch: Any) -> Any:
        return self._team.spread(batch) if self._team else batch

    def _lowered(self) -> Any:
        return self._step.lower(self._state, self._global(self._last_batch))

    def _observed(self, compute_dtype: str | None) -> Observed:
        parameters = jax.tree.leaves(self._state.parameters)
        compiled = not jax.config.jax_disable_jit
        return Observed(
            devices=frozenset(device.platform for p in parameters for device in p.devices()),
            compute_dtype=compute_dtype,
            compiler="xla" if compiled else None,
            threads=_pool_threads() if self.setup.device == "cpu" else None,
            parameters=sum(tensor.size for tensor in parameters),
            settings={
                "compiled_parts": "forward, loss, backward, update" if compiled else None,
                "donated_buffers": self._donate,
                "compiler_options": str(self._options) if self._options else None,
                "matmul_precision": str(jax.config.jax_default_matmul_precision),
                **({"engine": self._team.engine} if self._team else {}),
            },
            warnings=self._widening_warnings(),
        )

    def _widening_warnings(self) -> tuple[str, ...]:
        if not self.setup.mixed or self.setup.device != "cpu":
            return ()
        program = self._lowered().compile().as_text()
        if set(_PRODUCT_TYPE.findall(program)) != {"f32"}:
            return ()
        return (
            f"XLA rounds to {self.setup.precision} but multiplies in float32 on this CPU, "
            "so expect no gain over fp32",
        )

    def _counted_step(self, state: State, batch: Any) -> tuple[State, Any]:
        self._traces += 1
        if self._team:
            stepped: tuple[State, Any] = self._shared_step(self._team, state, batch)
            return stepped
        return self._pure_step(state, batch)

    def _shared_step(self, team: Team, state: State, batch: Any) -> Any:
        return team.on_each(self._pure_step, state, batch)

    def _pure_step(self, state: State, batch: Any) -> tuple[State, Any]:
        scale = state.loss_scale

        def objective(parameters: Any) -> tuple[Any, tuple[Any, Any]]:
            loss, statistics = self._loss(parameters, state, batch)
            return loss * self._loss_weight * (scale.scale if scale else 1), (loss, statistics)

        gradients, (loss, statistics) = jax.grad(objective, has_aux=True)(state.parameters)
        if self._team:
            gradients = jax.lax.pmean(gradients, REPLICAS)
        if not scale:
            parameters, optimizer = self._update(state, gradients)
            return State(parameters, statistics, optimizer, None, state.steps + 1), loss
        gradients = jax.tree.map(lambda gradient: gradient / scale.scale, gradients)
        finite = jnp.stack([jnp.isfinite(g).all() for g in jax.tree.leaves(gradients)]).all()
        parameters, optimizer = jax.tree.map(
            lambda new, old: jnp.where(finite, new, old),
            self._update(state, gradients),
            (state.parameters, state.optimizer),
        )
        following = optimizers.next_loss_scale(scale, finite, self.setup.loss_scale is None)
        return State(parameters, statistics, optimizer, following, state.steps + 1), loss


class JaxTreeTrainer(JaxTrainer, TreeTrainer):
    def __init__(self, tree: Tree, feeder: JaxFeeder, team: Team | None) -> None:
        super().__init__(feeder, team, tree.loss_weight)
        self._network = tree.network
        self._score = jax.jit(self._pure_score)

    def reset(self, weights: Weights) -> None:
        # Copies: the CPU device may use an array's memory in place, and the step overwrites it.
        rest = {name: values.astype(self.setup.weight_dtype) for name, values in weights.items()}
        parameters = {name: rest.pop(name) for name in trainable_names(self._network)}
        self._start(parameters, rest, optimizers.initial_moments(self.setup.optimizer, parameters))

    def score(self, batch: Any) -> Score:
        loss, correct, labels = self._score(self._own(self._state), batch)
        return Score(float(loss), int(correct), int(labels))

    def weights(self) -> Weights:
        tensors = {**self._state.parameters, **self._state.statistics}
        return {name: np.array(tensor) for name, tensor in tensors.items()}

    def observe(self) -> Observed:
        return self._observed(self._logits_dtype)

    def _loss(self, parameters: Any, state: State, batch: Any) -> tuple[Any, Any]:
        key = jax.random.fold_in(jax.random.key(self.setup.seed % 2**31), state.steps)
        if self._team:
            key = jax.random.fold_in(key, jax.lax.axis_index(REPLICAS))
        forward = ForwardPass(parameters, state.statistics, self.setup.compute_dtype, key)
        logits = forward.apply(self._network, batch[0])
        self._logits_dtype: str = logits.dtype.name
        return self._summed_loss(logits, batch[1]) / (batch[1] != PADDING).sum(), forward.statistics

    def _pure_score(self, state: State, batch: Any) -> tuple[Any, Any, Any]:
        inputs, labels = batch
        forward = ForwardPass(state.parameters, state.statistics, self.setup.compute_dtype)
        logits = forward.apply(self._network, inputs)
        correct = (logits.argmax(-1) == labels).sum()
        return self._summed_loss(logits, labels), correct, (labels != PADDING).sum()

    def _summed_loss(self, logits: Any, labels: Any) -> Any:
        log_chances = jax.nn.log_softmax(logits.astype(self.setup.weight_dtype))
        chosen = jnp.take_along_axis(log_chances, labels.clip(0)[..., None], axis=-1)[..., 0]
        return -chosen.sum(where=labels != PADDING)


def _cpu_options() -> dict[str, str] | None:
    """None where the user has chosen, or this release of XLA has no such option."""
    if any(name in os.environ.get("XLA_FLAGS", "") for name in _CPU_OPTIONS):
        return None
    try:
        jax.jit(lambda: (), compiler_options=_CPU_OPTIONS).lower().compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return None
    return _CPU_OPTIONS


def _pool_threads() -> int | None:
    """JAX cannot report its thread count, so count the pool's threads by their name."""
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            count += name.read_text().strip() == "tf_XLAEigen"
    return count or None
