"""trainmark run examples/jax_mlp.py:simple, or :custom for an own optimizer, step and loader."""

import jax
import jax.numpy as jnp
import numpy as np

random = np.random.default_rng(0)


def loss(parameters: list, batch: tuple) -> jax.Array:
    logits = jax.nn.relu(batch[0] @ parameters[0]) @ parameters[1]
    return -jax.nn.log_softmax(logits)[jnp.arange(len(logits)), batch[1]].mean()


def simple(batch_size: int = 64) -> dict:
    return {
        "model": [jnp.array(random.normal(0, 0.05, shape)) for shape in ((784, 512), (512, 10))],
        "batch": (random.normal(size=(batch_size, 784)), random.integers(10, size=batch_size)),
        "loss": loss,
    }


def custom(batch_size: int = 64) -> dict:
    def step(parameters: list, count: jax.Array, batch: tuple) -> tuple:
        value, gradients = jax.value_and_grad(loss)(parameters, batch)
        rate = 0.1 / jnp.sqrt(count + 1)
        return jax.tree.map(lambda p, g: p - rate * g, parameters, gradients), count + 1, value

    return {
        "model": simple()["model"],
        "optimizer": jnp.zeros(()),  # With an own step, this is the optimizer's first state.
        "step": step,
        "loader": [simple(batch_size)["batch"] for _ in range(8)],
    }
