"""Models that a plain TensorFlow loop trains, and some mistakes. A `_net` has 30 + 12 weights."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from keras.optimizers import SGD, Adam


def _net(*more, **options):
    dense = [layers.Dense(5, **options), layers.Dense(2, **options)]
    return keras.Sequential([keras.Input((5,), dtype=options.get("dtype")), *dense, *more])


def _square(model, batch):
    return tf.reduce_mean(tf.square(tf.abs(model(batch, training=True))))


def _case(model, loss=_square, **others):
    found = {"model": model, "batch": np.random.randn(8, 5).astype("float32"), **others}
    return found if "step" in found else {"loss": loss, **found}


def _stepping(model, loss=_square, updates=None, rate=0.01):
    count, optimizer = tf.Variable(0), SGD(rate)
    optimizer.build(model.trainable_variables)

    def step(model, optimizer, batch):
        with tf.GradientTape() as tape:
            value = loss(model, batch)
        gradients = tape.gradient(value, model.trainable_variables)
        if updates is None or updates(count.assign_add(1) - 1):
            optimizer.apply(gradients)
        return value

    return _case(model, step=step, optimizer=optimizer)


def sparse():
    model = keras.Sequential([layers.Embedding(1000, 4), layers.Dense(2)])
    return _case(model, batch=np.random.randint(1, 9, (8, 3)))


class Spectral(keras.Layer):
    def __init__(self):
        super().__init__()
        start = np.random.randn(5, 2) * (1 + 1j)
        self.kernel = keras.Variable(start.astype("complex64"), dtype="complex64")

    def call(self, batch):
        return tf.matmul(tf.cast(batch, "complex64"), self.kernel)


def imaginary_parts():
    return _case(Spectral(), lambda m, b: tf.reduce_sum(tf.square(tf.math.imag(m.kernel) - 9)))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = layers.Dense(5), layers.Dense(2)

    def call(self, batch):
        return self.second(self.first(batch))


def lazy():
    return _case(Subclassed())


def lazy_by_parts():
    return _case(Subclassed(), lambda model, batch: _square(model.second, model.first(batch)))


def frozen_and_integer():
    model = keras.Sequential([layers.Dense(5, trainable=False), Counting(2)])
    return _case(model)


class Counting(layers.Dense):
    def build(self, shape):
        super().build(shape)
        self.codes = self.add_weight(shape=(9,), dtype="int64", initializer="zeros")


def tied():
    layer = layers.Dense(5, use_bias=False)
    return _case(layer, lambda model, batch: _square(model, model(batch)))


def float64():
    return _case(_net(dtype="float64"))


def bfloat16():
    return _case(_net(dtype="bfloat16"))


def _with_scale():
    scale = keras.Variable(np.ones(3, "float32"))
    return _net(), scale, lambda model, batch: _square(model, batch) * tf.reduce_sum(scale**2)


def outside():
    (model, scale, loss), optimizer = _with_scale(), SGD(0.01)
    optimizer.build([*model.trainable_variables, scale])
    return _case(model, loss, optimizer=optimizer)


def outside_untrained():
    model, _, loss = _with_scale()
    return _case(model, loss)


class _Wrapper:
    def __init__(self, inner):
        self._inner = inner

    def apply_gradients(self, pairs):
        self._inner.apply_gradients(pairs)


def wrapped():
    return _case(_net(), optimizer=_Wrapper(Adam()))


def scaled():
    return _case(_net(), optimizer=keras.optimizers.LossScaleOptimizer(Adam()))


def several():
    model, optimizers = _net(), [Adam(), Adam()]
    for layer, optimizer in zip(model.layers, optimizers, strict=True):
        optimizer.build(layer.trainable_variables)
    return _case(model, optimizer=optimizers)


def adversarial():
    def step(model, optimizers, batch):
        for layer, optimizer, sign in zip(model.layers, optimizers, (-1, 1), strict=True):
            with tf.GradientTape() as tape:
                loss = sign * tf.reduce_mean(model(batch))
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
        return loss

    return _case(_net(), step=step, optimizer=(Adam(), Adam()))


def step_by_hand():
    def step(model, _optimizer, batch):
        with tf.GradientTape() as tape:
            loss = _square(model, batch)
        for weight, gradient in zip(model.weights, tape.gradient(loss, model.weights), strict=True):
            weight.assign_sub(0.01 * gradient)
        return loss

    return _case(_net(), step=step, optimizer=())


def accumulating():
    return _case(_net(), optimizer=SGD(0.01, gradient_accumulation_steps=8))


def stops_in_warmup():
    return _stepping(_net(layers.BatchNormalization()), updates=lambda count: count < 3)


def stops_in_timing():
    return _stepping(_net(layers.BatchNormalization()), updates=lambda count: count < 10)


def schedule_ends():
    return _stepping(_net(), rate=keras.optimizers.schedules.PolynomialDecay(0.01, 10, 0))


def detached():
    def loss(model, batch):
        return _square(model.layers[1], tf.stop_gradient(model.layers[0](batch)))

    return _case(_net(), loss)


def converged():
    model = layers.Dense(1, bias_initializer=keras.initializers.Constant(100))
    model.build((8, 5))
    return _stepping(model, lambda model, batch: tf.reduce_mean(tf.nn.relu(1 - model(batch))))


def pair_of_losses():
    return _case(_net(), lambda model, batch: (_square(model, batch), 0))


def no_gradient():
    return _case(_net(), lambda model, batch: tf.stop_gradient(_square(model, batch)))


def wrong_arguments():
    return _case(_net(), lambda batch: batch)


def raises():
    return _case(_net(), lambda model, batch: model(batch[:, :3]))
