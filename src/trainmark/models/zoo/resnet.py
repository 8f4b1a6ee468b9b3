from functools import partial

from trainmark.models.layers import (
    BatchNorm,
    Conv,
    Dense,
    GlobalAveragePool,
    Identity,
    Layer,
    ReLU,
    Residual,
    Sequential,
    Shape,
)
from trainmark.models.model import Model


def conv_bn(channels_in: int, width: int, kernel: int, stride: int = 1, groups: int = 1) -> Layer:
    conv = Conv(channels_in, width, kernel, stride, kernel // 2, bias=False, groups=groups)
    return Sequential(conv, BatchNorm(width))


def basic_block(channels_in: int, width: int, stride: int) -> Layer:
    body = Sequential(conv_bn(channels_in, width, 3, stride), ReLU(), conv_bn(width, width, 3))
    keeps_shape = stride == 1 and channels_in == width
    shortcut = Identity() if keeps_shape else conv_bn(channels_in, width, 1, stride)
    return Sequential(Residual(body, shortcut), ReLU())


def stage(channels_in: int, width: int, stride: int, blocks: int) -> Layer:
    rest = [basic_block(width, width, 1) for _ in range(blocks - 1)]
    return Sequential(basic_block(channels_in, width, stride), *rest)


def cifar_resnet(input_shape: Shape, classes: int, blocks: int) -> Layer:
    return Sequential(
        Sequential(conv_bn(input_shape[2], 16, 3), ReLU()),
        stage(16, 16, 1, blocks),
        stage(16, 32, 2, blocks),
        stage(32, 64, 2, blocks),
        GlobalAveragePool(),
        Dense(64, classes),
    )


CIFAR_RESNETS = [
    Model(
        name=f"resnet{6 * blocks + 2}",
        summary=f"CIFAR ResNet, {blocks} blocks a stage",
        build=partial(cifar_resnet, blocks=blocks),
        input_shape=(32, 32, 3),
        epoch_size=50_000,
        optimizer="momentum",
        lr=0.01,
        cpu_batch_size=cpu_batch_size,
        gpu_batch_size=256,
    )
    for blocks, cpu_batch_size in ((3, 64), (5, 64), (9, 32))
]
