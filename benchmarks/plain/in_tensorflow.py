"""A training loop as a TensorFlow user would write it, with the framework's defaults."""

import sys

import tensorflow as tf
from keras_models import make
from turn_taking import looped, serve
from workloads import WORKLOADS

# Keras's own einsum makes another copy of the 154 MB table in every step.
model, optimizer, cross_entropy = make(sys.argv[2], tf.einsum)
batch = [tf.constant(part) for part in WORKLOADS[sys.argv[2]].batch()]


@tf.function
def step(inputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = cross_entropy(labels, model(inputs, training=True))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


serve(looped(lambda: step(*batch)))
