"""A layer tree as `jax.lax` operations. This runs only while the step is traced."""

from typing import Any, assert_never

import jax
import jax.numpy as jnp
from jax import lax

from trainmark.models import layers
from trainmark.models.layers import ROOT, Layer

Tensors = dict[str, Any]


def convolve(images: Any, kernel: Any, stride: int = 1, padding: int = 0) -> Any:
    return lax.conv_general_dilated(
        images,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


class ForwardPass:
    """Computes in the type of its input, and leaves the new running statistics in `statistics`."""

    def __init__(self, parameters: Tensors, statistics: Tensors, training: bool) -> None:
        self._parameters, self._training = parameters, training
        self.statistics = dict(statistics)

    def apply(self, layer: Layer, inputs: Any, path: str = ROOT) -> Any:
        def parameter(role: str) -> Any:
            return self._parameters[f"{path}/{role}"].astype(inputs.dtype)

        match layer:
            case layers.Conv():
                outputs = convolve(inputs, parameter("kernel"), layer.stride, layer.padding)
                return outputs + parameter("bias") if layer.bias else outputs
            case layers.Dense():
                return inputs @ parameter("kernel") + parameter("bias")
            case layers.BatchNorm():
                return self._normalise(layer, inputs, path)
            case layers.MaxPool():
                return _pool(layer, inputs, -jnp.inf, lax.max)
            case layers.AveragePool():
                return _pool(layer, inputs, 0.0, lax.add) / layer.size**2
            case layers.GlobalAveragePool():
                return inputs.mean((1, 2))
            case layers.Flatten():
                return inputs.reshape(len(inputs), -1)
            case layers.ReLU():
                return jax.nn.relu(inputs)
            case layers.Sigmoid():
                return jax.nn.sigmoid(inputs)
            case layers.Identity():
                return inputs
            case layers.Sequential():
                for child, child_path in layers.children(layer, path):
                    inputs = self.apply(child, inputs, child_path)
                return inputs
            case layers.Residual():
                body, shortcut = (
                    self.apply(child, inputs, child_path)
                    for child, child_path in layers.children(layer, path)
                )
                return body + shortcut
            case _:
                assert_never(layer)

    def _normalise(self, layer: layers.BatchNorm, inputs: Any, path: str) -> Any:
        scale, shift = self._parameters[f"{path}/scale"], self._parameters[f"{path}/shift"]
        wide = inputs.astype(scale.dtype)
        mean, variance = self.statistics[f"{path}/mean"], self.statistics[f"{path}/variance"]
        if self._training:
            mean, variance = wide.mean((0, 1, 2)), wide.var((0, 1, 2))
            for name, seen in ((f"{path}/mean", mean), (f"{path}/variance", variance)):
                self.statistics[name] = layer.keep * self.statistics[name] + (1 - layer.keep) * seen
        outputs = (wide - mean) * (scale * lax.rsqrt(variance + layer.epsilon)) + shift
        return outputs.astype(inputs.dtype)


def _pool(layer: layers.MaxPool | layers.AveragePool, inputs: Any, start: float, join: Any) -> Any:
    window, strides = (1, layer.size, layer.size, 1), (1, layer.stride, layer.stride, 1)
    return lax.reduce_window(inputs, start, join, window, strides, "VALID")
