"""Models that a plain JAX loop trains, and some mistakes. A `_net` has 30 + 12 weights."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np


def _layer(inputs, outputs, dtype):
    values = np.random.default_rng(0).normal(0, 0.3, (inputs + 1, outputs))
    return {"kernel": jnp.array(values[1:], dtype), "bias": jnp.array(values[0], dtype)}


def _net(dtype=jnp.float32):
    return {"trunk": _layer(5, 5, dtype), "head": _layer(5, 2, dtype)}


def _dense(layer, inputs):
    return inputs.astype(layer["kernel"].dtype) @ layer["kernel"] + layer["bias"]


def _square(model, batch, between=lambda values: values):
    return jnp.square(jnp.abs(_dense(model["head"], between(_dense(model["trunk"], batch))))).mean()


def _case(model, loss=_square, **others):
    found = {"model": model, "batch": np.random.randn(8, 5).astype("float32"), **others}
    return found if "step" in found else {"loss": loss, **found}


def _stepping(model, loss=_square, updates=lambda count: True, rate=lambda count: 0.01):
    """With running statistics among the parameters, and a random key in the state."""

    @jax.jit
    def step(model, state, batch):
        count, key = state
        value, gradients = jax.value_and_grad(loss)(model["weights"], batch)
        weights = jax.tree.map(lambda p, g: p - rate(count) * g, model["weights"], gradients)
        if (update := updates(count)) is not True:
            weights = jax.lax.cond(update, lambda: weights, lambda: model["weights"])
        mean = 0.9 * model["mean"] + 0.1 * batch.mean(0)
        return {"weights": weights, "mean": mean}, (count + 1, jax.random.split(key)[0]), value

    start = {"weights": model, "mean": jnp.zeros(5)}
    return _case(start, step=step, optimizer=(0, jax.random.key(0)))


def sparse():
    model = {"table": jnp.ones((1000, 4)), "head": _layer(4, 2, jnp.float32)}
    return _case(
        model,
        lambda model, batch: jnp.square(_dense(model["head"], model["table"][batch])).mean(),
        batch=np.random.randint(1, 9, (8, 3)),
    )


def complex_weights():
    return _case({"trunk": _layer(5, 5, jnp.complex64), "head": _layer(5, 2, jnp.complex64)})


def imaginary_parts():
    return _case([jnp.ones((5, 2), jnp.complex64)], lambda m, b: jnp.square(m[0].imag - 9).sum())


def frozen_and_integer():
    def loss(model, batch):
        inputs = model["activation"](batch @ model["codes"]).reshape(-1, model["width"])
        return jnp.square(_dense(model["head"], inputs)).mean()

    others = {"codes": jnp.eye(5, dtype=jnp.int8), "key": jax.random.key(0), "width": 5}
    return _case({"head": _net()["head"], "activation": jnp.tanh, **others}, loss)


def bfloat16():
    return _case(_net(jnp.bfloat16))


def wrapped():
    def update(gradients, state, parameters):
        return jax.tree.map(lambda each: -0.01 * each, gradients), state

    return _case(_net(), optimizer=SimpleNamespace(init=lambda parameters: (), update=update))


def accumulating():
    return _stepping(_net(), updates=lambda count: count % 8 == 7)


def stops_in_warmup():
    return _stepping(_net(), updates=lambda count: count < 3)


def stops_in_timing():
    return _stepping(_net(), updates=lambda count: count < 10)


def schedule_ends():
    return _stepping(_net(), rate=lambda count: 0.01 * (count < 10))


def detached():
    return _case(_net(), lambda model, batch: _square(model, batch, jax.lax.stop_gradient))


def detached_and_clipped():
    def step(model, state, batch):
        value, gradients = jax.value_and_grad(jax.jit(detached()["loss"]))(model, batch)
        norm = jnp.sqrt(sum(jnp.square(each).sum() for each in jax.tree.leaves(gradients)))
        return jax.tree.map(lambda p, g: 0.99 * p - 0.01 * g / norm, model, gradients), state, value

    return _case(_net(), step=step, optimizer=())


def converged():
    model = {"kernel": jnp.ones((5, 1)), "bias": jnp.full(1, 100.0)}
    return _stepping(model, lambda model, batch: jax.nn.relu(1 - _dense(model, batch)).mean())


def vector_loss():
    return _case(_net(), lambda model, batch: _dense(model["head"], batch).sum(1))


def pair_of_losses():
    return _case(_net(), lambda model, batch: (_square(model, batch), 0))


def no_gradient():
    return _case(_net(), lambda model, batch: jax.lax.stop_gradient(_square(model, batch)))


def wrong_arguments():
    return _case(_net(), lambda batch: batch)


def raises():
    return _case(_net(), lambda model, batch: _square(model, batch[:, :3]))
