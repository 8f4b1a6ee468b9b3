"""Keras's optimizers, brought to the same formulas as the other frameworks'."""

from typing import Any

import keras
import tensorflow as tf

from trainmark.backends.setup import INITIAL_LOSS_SCALE, LOSS_SCALE_GROWTH_STEPS, Setup
from trainmark.models.optimizers import SGD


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


def make_optimizer(setup: Setup, own: Any = None) -> Any:
    spec = setup.optimizer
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
