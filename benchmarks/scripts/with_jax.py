from itertools import pairwise

import jax
import numpy as np
from step_log import BATCH, OPTIONS, StepLog


def loss_of(weights, x, y):
    for matrix in weights[:-1]:
        x = jax.nn.relu(x @ matrix)
    return -(jax.nn.log_softmax(x @ weights[-1]) * jax.nn.one_hot(y, 10)).sum(1).mean()


@jax.jit
def train_step(weights, x, y):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), loss


random, log = np.random.default_rng(0), StepLog()
widths = [64, *[1024] * (0 if OPTIONS.empty else 6), 10]
weights = [random.normal(0, a**-0.5, (a, b)).astype("float32") for a, b in pairwise(widths)]
while True:
    x, y = random.normal(size=(BATCH, 64)).astype("float32"), random.integers(10, size=BATCH)
    weights, loss = train_step(weights, x, y)
    # Without a wait, its clock would time only the dispatch.
    loss.block_until_ready()
    log.add(len(x))
