"""Keras's optimizers, brought to the same formulas as the other frameworks'."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from trainmark.backends.setup import INITIAL_LOSS_SCALE, LOSS_SCALE_GROWTH_STEPS, Setup
from trainmark.backends.tensorflow.own_optimizers import optimizers_within
from trainmark.models import optimizers
from trainmark.models.optimizers import SGD, Optimizer


class Adam(keras.optimizers.Adam):
    """Keras adds epsilon before the bias correction, and the others after it."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, stored = self._get_variable_index(variable), tf.as_dtype(variable.dtype)
        # In 16 bits, beta2 would round to 1 and epsilon to 0.
        dtype = tf.float64 if stored.real_dtype == tf.float64 else tf.float32
        first, second = self._momentums[index], self._velocities[index]
        gradient = tf.convert_to_tensor(gradient)  # An embedding's may be sparse.
        self.assign_add(first, (gradient - first) * (1 - self.beta_1))
        self.assign_add(second, (_by_parts(tf.square, gradient) - second) * (1 - self.beta_2))
        count = tf.cast(self.iterations + 1, dtype)
        root_correction = tf.sqrt(1 - tf.constant(self.beta_2, dtype) ** count)
        rate = tf.cast(learning_rate, dtype) / (1 - tf.constant(self.beta_1, dtype) ** count)

        def change(mean: Any, square: Any) -> Any:
            denominator = tf.sqrt(tf.cast(square, dtype)) + self.epsilon * root_correction
            quotient = tf.cast(mean, dtype) * (rate * root_correction) / denominator
            return tf.cast(quotient, stored.real_dtype)

        self.assign_sub(variable, _by_parts(change, *map(tf.convert_to_tensor, (first, second))))


class FusedSGD(keras.optimizers.SGD):
    """Keras 3 spells an update out, with a pass over memory for each of its operations."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        slots = [self.momentums[self._get_variable_index(variable)].value] if self.momentum else []
        spec = SGD(learning_rate, self.momentum)
        fused_update(spec, held(variable), gradient, slots, None)


class FusedAdam(Adam):
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not _suits_fused_adam(variable):
            super().update_step(gradient, variable, learning_rate)
            return
        index = self._get_variable_index(variable)
        slots = [self._momentums[index].value, self._velocities[index].value]
        spec = optimizers.Adam(learning_rate, self.beta_1, self.beta_2, self.epsilon)
        fused_update(spec, held(variable), gradient, slots, self.iterations + 1)


def _suits_fused_adam(variable: Any) -> bool:
    return tf.as_dtype(variable.dtype) in (tf.float32, tf.float64)


def _by_parts(function: Callable[..., Any], *tensors: Any) -> Any:
    """PyTorch's Adam takes a complex number for two real ones."""
    if not tensors[0].dtype.is_complex:
        return function(*tensors)
    return tf.complex(function(*map(tf.math.real, tensors)), function(*map(tf.math.imag, tensors)))


def held(variable: Any) -> Any:
    return variable.value if isinstance(variable, keras.Variable) else variable


def fused_update(spec: Optimizer, weight: Any, gradient: Any, slots: list[Any], count: Any) -> Any:
    """One kernel of TensorFlow's, without weight decay. `count` includes this update."""

    def number(value: Any) -> Any:
        is_plain = isinstance(value, float)
        return tf.constant(value, weight.dtype) if is_plain else tf.cast(value, weight.dtype)

    common = {"var": weight.handle, "use_locking": True}
    gradient, rate = tf.convert_to_tensor(gradient), number(spec.lr)
    if isinstance(spec, SGD):
        if not slots:
            return tf.raw_ops.ResourceApplyGradientDescent(**common, alpha=rate, delta=gradient)
        return tf.raw_ops.ResourceApplyMomentum(
            **common, accum=slots[0].handle, lr=rate, grad=gradient, momentum=number(spec.momentum)
        )
    powers = [number(beta) ** number(count) for beta in (spec.beta1, spec.beta2)]
    return tf.raw_ops.ResourceApplyAdam(
        **common,
        m=slots[0].handle,
        v=slots[1].handle,
        beta1_power=powers[0],
        beta2_power=powers[1],
        lr=rate,
        beta1=number(spec.beta1),
        beta2=number(spec.beta2),
        epsilon=spec.epsilon * tf.sqrt(1 - powers[1]),
        grad=gradient,
    )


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
        spec = self._spec
        if spec.clip:
            gradients, _ = tf.clip_by_global_norm(gradients, spec.clip)
        counts = {device: count.assign_add(1) for device, count in self.counts.items()}
        updates = []
        for gradient, variable, slots in zip(gradients, variables, self._slots, strict=True):
            if gradient is not None:
                weight, dense = variable.value, tf.convert_to_tensor(gradient)
                with tf.device(weight.device):
                    if not isinstance(spec, SGD) and spec.decay:
                        weight.assign_sub(weight * (spec.lr * spec.decay))
                    updates.append(fused_update(spec, weight, dense, slots, counts[weight.device]))
        return tf.group(updates)


def stop_all_reducing(optimizer: Any) -> None:
    """Keras would sum the replicas' gradients only after it has clipped and checked them."""
    for each in optimizers_within(optimizer):
        getattr(each, "inner_optimizer", each)._all_reduce_sum_gradients = list


def fuses_kernels(setup: Setup) -> bool:
    """XLA does its own fusing."""
    return setup.tuning and not setup.compiled


def is_fused(optimizer: Any) -> bool:
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return isinstance(inner, FusedSGD | FusedAdam | ServerOptimizer) and not unfused_types(inner)


def unfused_types(optimizer: Any) -> list[str]:
    """Of the weights that a fused optimizer has to update operation by operation."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    variables = inner._trainable_variables if isinstance(inner, FusedAdam) else ()
    return sorted({str(each.dtype) for each in variables if not _suits_fused_adam(each)})


def make_optimizer(setup: Setup, own: Any = None) -> Any:
    spec = setup.optimizer
    if own is not None:
        optimizer = own
    elif isinstance(spec, SGD):
        kind = FusedSGD if fuses_kernels(setup) else keras.optimizers.SGD
        optimizer = kind(spec.lr, spec.momentum, global_clipnorm=spec.clip)
    else:
        optimizer = (FusedAdam if fuses_kernels(setup) else Adam)(
            spec.lr,
            spec.beta1,
            spec.beta2,
            spec.epsilon,
            weight_decay=spec.decay or None,
            global_clipnorm=spec.clip,
        )
    if setup.traits.scales_loss:
        # A user's own loss scaling gives way to that of the case.
        return CountingLossScale(getattr(optimizer, "inner_optimizer", optimizer), setup.loss_scale)
    return optimizer
