"""Four models as a JAX user would write them, with the framework's defaults."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from turn_taking import looped, serve
from workloads import RESNET20_WIDTHS, WORKLOADS

name, random = sys.argv[2], np.random.default_rng(0)
work = WORKLOADS[name]


class Scope:
    """Makes each weight when it is first asked for, as Haiku and Flax do."""

    def __init__(self, params: dict[int, Any]) -> None:
        self.params, self.asked, self.batch_statistics = params, 0, []

    def weight(self, *shape: int, mean: float = 0, spread: float = 0) -> Any:
        self.asked += 1
        if self.asked not in self.params:
            self.params[self.asked] = mean + spread * random.standard_normal(shape, np.float32)
        return jnp.asarray(self.params[self.asked])

    def dense(self, x: Any, width: int) -> Any:
        return x @ self.weight(x.shape[-1], width, spread=0.02) + self.weight(width)

    def layer_norm(self, x: Any) -> Any:
        mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
        scale, shift = self.weight(x.shape[-1], mean=1), self.weight(x.shape[-1])
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + shift

    def conv_bn(self, x: Any, width: int, size: int, stride: int = 1) -> Any:
        spread = (2 / size**2 / x.shape[-1]) ** 0.5
        kernel = self.weight(size, size, x.shape[-1], width, spread=spread)
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        self.batch_statistics.append((mean, variance))
        scale, shift = self.weight(width, mean=1), self.weight(width)
        # Two products over the whole image would slow the step by about 6%.
        return (x - mean) * (jax.lax.rsqrt(variance + 1e-5) * scale) + shift

    def lstm(self, sequence: Any) -> Any:
        recurrent = self.weight(256, 1024, spread=0.02)

        def cell(state: Any, projected: Any) -> Any:
            i, f, g, o = jnp.split(projected + state[0] @ recurrent, 4, axis=1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((len(sequence), 256))
        steps = self.dense(sequence, 1024).swapaxes(0, 1)
        return jax.lax.scan(cell, (zeros, zeros), steps)[1].swapaxes(0, 1)


def resnet20(s: Scope, images: Any) -> Any:
    x = jax.nn.relu(s.conv_bn(images, 16, 3))
    for width in RESNET20_WIDTHS:
        stride = width // x.shape[-1]
        body = s.conv_bn(jax.nn.relu(s.conv_bn(x, width, 3, stride)), width, 3)
        x = jax.nn.relu(body + (s.conv_bn(x, width, 1, stride) if stride > 1 else x))
    return s.dense(x.mean((1, 2)), 10)


def fcn5(s: Scope, images: Any) -> Any:
    x = images.reshape(len(images), -1)
    for width in (2048, 4096, 1024):
        x = jax.nn.sigmoid(s.dense(x, width))
    return s.dense(x, 10)


def word_model(s: Scope, words: Any) -> Any:
    return s.dense(s.lstm(s.lstm(s.weight(10_000, 256, spread=0.02)[words])), 10_000)


def gpt2(s: Scope, words: Any) -> Any:
    table = s.weight(50_257, 768, spread=0.02)
    x = table[words] + s.weight(1024, 768, spread=0.02)[: words.shape[1]]
    for _ in range(12):
        qkv = s.dense(s.layer_norm(x), 3 * 768).reshape(*words.shape, 3, 12, 64)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)
        x += s.dense(mixed.reshape(x.shape), 768)
        x += s.dense(jax.nn.gelu(s.dense(s.layer_norm(x), 3072)), 768)
    return s.layer_norm(x) @ table.T


def momentum(params: Any, gradients: Any, velocity: Any) -> Any:
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradients)
    return jax.tree.map(lambda p, v: p - 0.01 * v, params, velocity), velocity


def clipped_sgd(params: Any, gradients: Any, nothing: Any) -> Any:
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients)))
    rate = 0.1 * jnp.minimum(1, 5 / norm)
    return jax.tree.map(lambda p, g: p - rate * g, params, gradients), nothing


def adamw(params: Any, gradients: Any, moments: Any) -> Any:
    count = moments[0] + 1
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[1], gradients)
    second = jax.tree.map(lambda v, g: 0.95 * v + 0.05 * g * g, moments[2], gradients)

    def move(p: Any, m: Any, v: Any) -> Any:
        direction = m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.95**count)) + 1e-8)
        return p - 3e-4 * (direction + 0.1 * p)

    return jax.tree.map(move, params, first, second), (count, first, second)


model, optimize = {
    "resnet20": (resnet20, momentum),
    "fcn5": (fcn5, momentum),
    "lstm-ptb": (word_model, clipped_sgd),
    "gpt2": (gpt2, adamw),
}[name]


def loss(params: Any, inputs: Any, labels: Any) -> tuple[Any, Any]:
    scope = Scope(params)
    chances = jax.nn.log_softmax(model(scope, inputs))
    return -jnp.take_along_axis(chances, labels[..., None], -1).mean(), scope.batch_statistics


@jax.jit
def update(params: Any, slots: Any, running: Any, inputs: Any, labels: Any) -> Any:
    gradients, seen = jax.grad(loss, has_aux=True)(params, inputs, labels)
    running = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, running, seen)
    return *optimize(params, gradients, slots), running


def initial_state() -> list[Any]:
    params: dict[int, Any] = {}
    _, statistics = jax.eval_shape(lambda *batch: loss(params, *batch), *batch)
    assert sum(leaf.size for leaf in params.values()) == work.parameters
    zeros = jax.tree.map(np.zeros_like, params)
    slots = {momentum: zeros, clipped_sgd: None, adamw: (np.int32(0), zeros, zeros)}[optimize]
    running = jax.tree.map(lambda each: np.zeros(each.shape, np.float32), statistics)
    return jax.device_put([params, slots, running])


batch = jax.device_put(work.batch())
state = initial_state()


def step() -> None:
    state[:] = update(*state, *batch)


serve(looped(step), lambda: jax.block_until_ready(state))
