"""trainmark run examples/keras_mlp.py:simple, or :custom for an own optimizer, step and loader."""

import keras
import tensorflow as tf

cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def simple(batch_size: int = 64) -> dict:
    labels = tf.random.uniform([batch_size], maxval=10, dtype=tf.int64)
    return {
        "model": keras.Sequential([keras.layers.Dense(512, "relu"), keras.layers.Dense(10)]),
        "batch": (tf.random.normal([batch_size, 784]), labels),
        "loss": lambda model, batch: cross_entropy(batch[1], model(batch[0], training=True)),
    }


def custom(batch_size: int = 64) -> dict:
    def step(model: keras.Model, optimizer: keras.Optimizer, batch: tuple) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = example["loss"](model, batch)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    example = simple(1000)
    samples = tf.data.Dataset.from_tensor_slices(example["batch"])
    return {
        "model": example["model"],
        "optimizer": keras.optimizers.RMSprop(1e-3),
        "step": step,
        "loader": samples.repeat().batch(batch_size).prefetch(2),
    }
