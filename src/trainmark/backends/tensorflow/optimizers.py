"""Keras's optimizers, brought to the same formulas as the other frameworks'."""

import functools
from typing import Any

import keras
import tensorflow as tf

from trainmark.backends.setup import INITIAL_LOSS_SCALE, LOSS_SCALE_GROWTH_STEPS, Setup
from trainmark.models.optimizers import SGD, Optimizer


class Adam(keras.optimizers.Adam):
    """Keras adds epsilon before the bias correction, and the others after it."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, dtype = self._get_variable_index(variable), variable.dtype
        first, second = self._momentums[index], self._velocities[index]
        gradient = tf.convert_to_tensor(gradient)  # An embedding's may be sparse.
        self.assign_add(first, (gradient - first) * (1 - self.beta_1))
        self.assign_add(second, (tf.square(gradient) - second) * (1 - self.beta_2))
        count = tf.cast(self.iterations + 1, dtype)
        root_correction = tf.sqrt(1 - tf.constant(self.beta_2, dtype) ** count)
        rate = tf.cast(learning_rate, dtype) / (1 - tf.constant(self.beta_1, dtype) ** count)
        denominator = tf.sqrt(second) + self.epsilon * root_correction
        self.assign_sub(variable, first * (rate * root_correction) / denominator)


class CountingLossScale(keras.optimizers.LossScaleOptimizer):
    """Counts the updates that it skips, and can hold its scale fixed."""

    def __init__(self, inner: Any, fixed_scale: float | None) -> None:
        super().__init__(inner, fixed_scale or INITIAL_LOSS_SCALE, LOSS_SCALE_GROWTH_STEPS)
        self._fixed_scale = fixed_scale

    def build(self, variables: Any) -> None:
        # float32, because TensorFlow keeps int32 variables on the host, out of XLA's reach.
        self.skipped = self.add_variable((), dtype="float32", name="skipped")
        super().build(variables)

    def check_finite(self, gradients: Any) -> Any:
        finite = super().check_finite(gradients)
        self.skipped.assign_add(1 - tf.cast(finite, "float32"))
        return finite

    def apply(self, gradients: Any, trainable_variables: Any = None) -> None:
        super().apply(gradients, trainable_variables)
        if self._fixed_scale:
            self.dynamic_scale.assign(self._fixed_scale)


class ServerOptimizer:
    """TensorFlow's fused updates, each run where its variable lives. Keras's lack that support."""

    def __init__(self, spec: Optimizer) -> None:
        self._spec = spec
        self.variables: list[Any] = []
        # By server: how many gradients it has applied.
        self.counts: dict[str, Any] = {}

    def build(self, variables: Any) -> None:
        slots = 2 if not isinstance(self._spec, SGD) else int(self._spec.momentum > 0)
        self._slots = []
        for weight in (variable.value for variable in variables):
            with tf.distribute.get_strategy().extended.colocate_vars_with(weight):
                zeros = functools.partial(tf.zeros, weight.shape, weight.dtype)
                self._slots.append([tf.Variable(zeros) for _ in range(slots)])
                if weight.device not in self.counts:
                    self.counts[weight.device] = tf.Variable(0, dtype=tf.int64)
        self.variables = [*tf.nest.flatten(self._slots), *self.counts.values()]

    def scale_loss(self, loss: Any) -> Any:
        return loss

    def apply(self, gradients: Any, variables: Any) -> Any:
        """Gives the operation that finishes the update."""
        if self._spec.clip:
            gradients, _ = tf.clip_by_global_norm(gradients, self._spec.clip)
        counts = {device: count.assign_add(1) for device, count in self.counts.items()}
        updates = []
        for gradient, variable, slots in zip(gradients, variables, self._slots, strict=True):
            if gradient is not None:
                weight, dense = variable.value, tf.convert_to_tensor(gradient)
                with tf.device(weight.device):
                    updates.append(self._update(weight, dense, slots, counts[weight.device]))
        return tf.group(updates)

    def _update(self, weight: Any, gradient: Any, slots: list[Any], count: Any) -> Any:
        spec, number = self._spec, functools.partial(tf.constant, dtype=weight.dtype)
        common = {"var": weight.handle, "use_locking": True}
        if isinstance(spec, SGD):
            if not slots:
                return tf.raw_ops.ResourceApplyGradientDescent(
                    **common, alpha=number(spec.lr), delta=gradient
                )
            return tf.raw_ops.ResourceApplyMomentum(
                **common,
                accum=slots[0].handle,
                lr=number(spec.lr),
                grad=gradient,
                momentum=number(spec.momentum),
            )
        if spec.decay:
            weight.assign_sub(weight * number(spec.lr * spec.decay))
        powers = [number(beta) ** tf.cast(count, weight.dtype) for beta in (spec.beta1, spec.beta2)]
        return tf.raw_ops.ResourceApplyAdam(
            **common,
            m=slots[0].handle,
            v=slots[1].handle,
            beta1_power=powers[0],
            beta2_power=powers[1],
            lr=number(spec.lr),
            beta1=number(spec.beta1),
            beta2=number(spec.beta2),
            epsilon=spec.epsilon * tf.sqrt(1 - powers[1]),
            grad=gradient,
        )


def stop_all_reducing(optimizer: Any) -> None:
    """Keras would sum the replicas' gradients only after it has clipped and checked them."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    inner._all_reduce_sum_gradients = list


def make_optimizer(setup: Setup, own: Any = None) -> Any:
    spec = setup.optimizer
    if setup.seat.servers:
        return ServerOptimizer(spec)
    if own is not None:
        optimizer = own
    elif isinstance(spec, SGD):
        optimizer = keras.optimizers.SGD(spec.lr, spec.momentum, global_clipnorm=spec.clip)
    else:
        optimizer = Adam(
            spec.lr,
            spec.beta1,
            spec.beta2,
            spec.epsilon,
            weight_decay=spec.decay or None,
            global_clipnorm=spec.clip,
        )
    if setup.precision == "fp16":
        return CountingLossScale(optimizer, setup.loss_scale)
    return optimizer
