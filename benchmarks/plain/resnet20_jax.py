"""ResNet-20 as a JAX user would write it, with the framework's defaults."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from turn_taking import BATCH_SIZE, serve

random = np.random.default_rng(0)
params: dict[str, Any] = {"dense": (jnp.asarray(random.normal(0, 0.1, (64, 10))), jnp.zeros(10))}
stats: dict[str, Any] = {}
WIDTHS = [16] * 3 + [32] * 3 + [64] * 3


def add_conv_bn(name: str, channels: int, width: int, size: int) -> None:
    kernel = random.normal(0, (2 / size**2 / channels) ** 0.5, (size, size, channels, width))
    params[name] = (jnp.asarray(kernel), jnp.ones(width), jnp.zeros(width))
    stats[name] = (jnp.zeros(width), jnp.ones(width))


add_conv_bn("stem", 3, 16, 3)
for block, (channels, width) in enumerate(zip([16, *WIDTHS], WIDTHS, strict=False)):
    add_conv_bn(f"{block}a", channels, width, 3)
    add_conv_bn(f"{block}b", width, width, 3)
    if width != channels:
        add_conv_bn(f"{block}s", channels, width, 1)
assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 272_474


def loss(params: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    seen = {}

    def conv_bn(name: str, x: Any, stride: int = 1) -> Any:
        kernel, scale, shift = params[name]
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        mean, variance = seen[name] = x.mean((0, 1, 2)), x.var((0, 1, 2))
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + shift

    x = jax.nn.relu(conv_bn("stem", images))
    for block, width in enumerate(WIDTHS):
        stride = width // x.shape[-1]
        body = conv_bn(f"{block}b", jax.nn.relu(conv_bn(f"{block}a", x, stride)))
        x = jax.nn.relu(body + (conv_bn(f"{block}s", x, stride) if stride > 1 else x))
    logits = x.mean((1, 2)) @ params["dense"][0] + params["dense"][1]
    return -jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean(), seen


@jax.jit
def update(params: Any, stats: Any, velocity: Any, images: Any, labels: Any) -> Any:
    gradients, seen = jax.grad(loss, has_aux=True)(params, images, labels)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradients)
    params = jax.tree.map(lambda p, v: p - 0.01 * v, params, velocity)
    return params, jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, stats, seen), velocity


state = [params, stats, jax.tree.map(jnp.zeros_like, params)]
images = jnp.asarray(random.normal(size=(BATCH_SIZE, 32, 32, 3)))
labels = jnp.asarray(random.integers(10, size=BATCH_SIZE))


def step() -> None:
    state[:] = update(*state, images, labels)


serve(step, lambda: jax.block_until_ready(state))
