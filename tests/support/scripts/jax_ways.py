"""Makes five steps of a function that is bound and compiled in the way that is named."""

import sys
from functools import partial

import jax
import jax.numpy as jnp

X = jnp.ones((8, 3))


def descend(weights, x, rate=0.01):
    return weights - rate * jax.grad(lambda w: ((x @ w - 1) ** 2).mean())(weights)


def loop(step, x=X, shape=(3,)):
    weights, wanted = jnp.zeros(shape), jnp.zeros(3)
    for _ in range(5):
        weights, wanted = step(weights, x), descend(wanted, X)
    assert jnp.allclose(weights, wanted)


def decorated():
    @jax.jit
    def train_step(weights, x):
        return descend(weights, x)

    assert train_step.eval_shape(jnp.zeros(3), X).shape == (3,)
    loop(train_step)


def donating():
    @partial(jax.jit, donate_argnums=0)
    def train_step(weights, x):
        return descend(weights, x)

    loop(train_step)


def assigned():
    train_step = jax.jit(descend)
    loop(train_step)


def rebound():
    def train_step(weights, x):
        return descend(weights, x)

    train_step = jax.jit(train_step)
    loop(train_step)


def wrapped_later():
    def train_step(weights, x, rate):
        return descend(weights, x, rate)

    jax.eval_shape(train_step, jnp.zeros(3), X, 0.01)
    step = jax.jit(train_step, static_argnames="rate")
    loop(lambda weights, x: step(weights, x, rate=0.01))


def pmap_of_partial():
    def train_step(weights, x, rate):
        return descend(weights, x, rate)

    loop(jax.pmap(partial(train_step, rate=0.01), axis_name="batch"), X[None], (1, 3))


def from_a_factory():
    def make():
        def train_step(weights, x):
            return descend(weights, x)

        return jax.jit(donate_argnums=0)(train_step)

    loop(make())


def ahead_of_time():
    train_step = jax.jit(descend)
    lowered = train_step.trace(jnp.zeros(3), X).lower()
    assert "dot_general" in lowered.as_text()
    loop(train_step.lower(jnp.zeros(3), X).compile())


def on_an_instance():
    class Learner:
        def __init__(self):
            self.train_step = jax.jit(descend)

    loop(Learner().train_step)


def method():
    class Learner:
        @partial(jax.jit, static_argnums=0)
        def train_step(self, weights, x):
            return descend(weights, x)

    loop(Learner().train_step)


def only_traced():
    def train_step(weights, x):
        return descend(weights, x)

    loop(jax.jit(lambda weights, x: train_step(weights, x)))


globals()[sys.argv[1]]()
