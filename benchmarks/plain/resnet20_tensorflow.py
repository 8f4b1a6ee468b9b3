"""ResNet-20 as a TensorFlow user would write it, with the framework's defaults."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from turn_taking import BATCH_SIZE, serve


def conv_bn(x: Any, width: int, kernel: int, stride: int = 1) -> Any:
    x = layers.Conv2D(width, kernel, stride, "same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


inputs = keras.Input((32, 32, 3))
x = layers.ReLU()(conv_bn(inputs, 16, 3))
for width in [16] * 3 + [32] * 3 + [64] * 3:
    stride = width // x.shape[-1]
    body = conv_bn(layers.ReLU()(conv_bn(x, width, 3, stride)), width, 3)
    x = layers.ReLU()(body + (conv_bn(x, width, 1, stride) if stride > 1 else x))
model = keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))
assert sum(np.prod(variable.shape) for variable in model.trainable_variables) == 272_474
optimizer = keras.optimizers.SGD(0.01, momentum=0.9)
cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
images = tf.random.normal((BATCH_SIZE, 32, 32, 3))
labels = tf.random.uniform((BATCH_SIZE,), maxval=10, dtype=tf.int64)


@tf.function
def step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = cross_entropy(labels, model(images, training=True))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


serve(lambda: step(images, labels))
