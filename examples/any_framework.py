"""Layers that run and verify in all four frameworks: trainmark run examples/any_framework.py:net"""

from trainmark.layers import BatchNorm, Conv, Dense, GlobalAveragePool, Layer, ReLU, Sequential


def net(input_shape: tuple[int, ...] = (32, 32, 3), classes: int = 10) -> Layer:
    return Sequential(
        Sequential(Conv(input_shape[2], 32, 3, stride=2, bias=False), BatchNorm(32), ReLU()),
        Sequential(Conv(32, 64, 3, stride=2, bias=False), BatchNorm(64), ReLU()),
        GlobalAveragePool(),
        Dense(64, classes),
    )
