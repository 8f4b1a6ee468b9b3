"""Models that sleep in a known place, which a comment marks."""

import time

import numpy as np

WIDTH = 512


class Rows:
    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        time.sleep(0.002)  # input
        return np.ones(WIDTH, np.float32)


def batches(size):
    rows = Rows()
    while True:
        yield np.stack([rows[index] for index in range(size)])


def eager_loss(late):
    def loss(model, batch):
        time.sleep(0.2 * late)  # late
        return model(batch).square().mean()

    return loss


def in_torch(batch_size=64, rank=0, ranks=1):
    import torch

    loader = torch.utils.data.DataLoader(Rows(), batch_size, num_workers=int(ranks == 1))
    return {"model": torch.nn.Linear(WIDTH, WIDTH), "loader": loader, "loss": eager_loss(rank)}


def in_paddle(batch_size=64, rank=0, ranks=1):
    import paddle

    loader = paddle.io.DataLoader(Rows(), batch_size=batch_size, num_workers=int(ranks == 1))
    return {"model": paddle.nn.Linear(WIDTH, WIDTH), "loader": loader, "loss": eager_loss(rank)}


def in_jax(batch_size=64):
    import jax.numpy as jnp

    return {
        "model": [jnp.eye(WIDTH)],
        "loader": batches(batch_size),
        "loss": lambda weights, batch: jnp.square(batch @ weights[0]).mean(),
    }


def in_tensorflow(batch_size=64):
    import keras
    import tensorflow as tf

    rows = tf.data.Dataset.from_generator(
        lambda: batches(batch_size), output_signature=tf.TensorSpec((batch_size, WIDTH))
    )
    return {
        "model": keras.Sequential([keras.Input((WIDTH,)), keras.layers.Dense(WIDTH)]),
        "loader": rows.prefetch(1),
        "loss": lambda model, batch: tf.reduce_mean(model(batch) ** 2),
    }
