"""The shape that a layer gives for one sample, and the arithmetic that it costs."""

import math
from typing import assert_never

from trainmark.models import layers
from trainmark.models.layers import Layer, Shape


class ShapeError(ValueError):
    pass


def output_shape(layer: Layer, shape: Shape) -> Shape:
    match layer:
        case layers.Conv():
            _expect(layer, shape, len(shape) == 3 and shape[2] == layer.channels_in)
            return (*_slide(shape, layer.kernel, layer.stride, layer.padding), layer.channels_out)
        case layers.Dense():
            _expect(layer, shape, shape == (layer.features_in,))
            return (layer.features_out,)
        case layers.BatchNorm():
            _expect(layer, shape, len(shape) == 3 and shape[2] == layer.channels)
            return shape
        case layers.MaxPool() | layers.AveragePool():
            return (*_slide(shape, layer.size, layer.stride, 0), shape[2])
        case layers.GlobalAveragePool():
            return (shape[2],)
        case layers.Flatten():
            return (math.prod(shape),)
        case layers.ReLU() | layers.Sigmoid() | layers.Identity():
            return shape
        case layers.Sequential():
            for child in layer.layers:
                shape = output_shape(child, shape)
            return shape
        case layers.Residual():
            body, shortcut = output_shape(layer.body, shape), output_shape(layer.shortcut, shape)
            if body != shortcut:
                raise ShapeError(f"a residual's body gives {body} and its shortcut {shortcut}")
            return body
        case _:
            assert_never(layer)


def training_flops(network: Layer, shape: Shape) -> int:
    """Operations of one sample's convolutions and matrix products, forward and backward."""
    forward = _forward_flops(network, shape)
    # Backward finds two gradients per product, but nothing needs the gradient of the input.
    return 3 * sum(forward) - sum(forward[:1])


def _forward_flops(layer: Layer, shape: Shape) -> list[int]:
    match layer:
        case layers.Conv():
            outputs = math.prod(output_shape(layer, shape))
            return [2 * outputs * layer.channels_in * layer.kernel**2]
        case layers.Dense():
            return [2 * layer.features_in * layer.features_out]
        case layers.Sequential():
            counts = []
            for child in layer.layers:
                counts += _forward_flops(child, shape)
                shape = output_shape(child, shape)
            return counts
        case layers.Residual():
            return _forward_flops(layer.body, shape) + _forward_flops(layer.shortcut, shape)
        case _:
            return []


def _slide(shape: Shape, window: int, stride: int, padding: int) -> Shape:
    if min(shape[:2]) + 2 * padding < window:
        raise ShapeError(f"a {window}x{window} window does not fit a {shape[0]}x{shape[1]} map")
    return tuple((side + 2 * padding - window) // stride + 1 for side in shape[:2])


def _expect(layer: Layer, shape: Shape, fits: bool) -> None:
    if not fits:
        raise ShapeError(f"{layer} cannot take an input of shape {shape}")
