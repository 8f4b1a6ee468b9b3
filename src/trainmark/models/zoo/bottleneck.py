"""ResNet-50 (v1.5: the 3x3 convolution carries the stride) and the ResNeXts."""

from functools import partial

from trainmark.models.layers import (
    ChannelGate,
    Dense,
    GlobalAveragePool,
    Identity,
    Layer,
    MaxPool,
    ReLU,
    Residual,
    Sequential,
    Shape,
    Sigmoid,
)
from trainmark.models.model import Model
from trainmark.models.zoo.resnet import conv_bn


def squeeze_and_excite(channels: int) -> Layer:
    squeeze = Sequential(GlobalAveragePool(), Dense(channels, channels // 16, "he"), ReLU())
    return ChannelGate(Sequential(squeeze, Dense(channels // 16, channels), Sigmoid()))


def bottleneck(
    channels_in: int, width: int, channels_out: int, stride: int, groups: int, excite: bool
) -> Layer:
    body = Sequential(
        Sequential(conv_bn(channels_in, width, 1), ReLU()),
        Sequential(conv_bn(width, width, 3, stride, groups), ReLU()),
        conv_bn(width, channels_out, 1),
        squeeze_and_excite(channels_out) if excite else Identity(),
    )
    same = channels_in == channels_out
    shortcut = Identity() if same else conv_bn(channels_in, channels_out, 1, stride)
    return Sequential(Residual(body, shortcut), ReLU())


def bottleneck_resnet(
    input_shape: Shape,
    classes: int,
    depths: tuple[int, ...],
    width: int,
    groups: int = 1,
    excite: bool = False,
) -> Layer:
    blocks, channels = [], 64
    for stage, depth in enumerate(depths):
        for index in range(depth):
            stride = 2 if stage and not index else 1
            blocks.append(
                bottleneck(channels, width << stage, 256 << stage, stride, groups, excite)
            )
            channels = 256 << stage
    stem = Sequential(conv_bn(input_shape[2], 64, 7, 2), ReLU(), MaxPool(3, 2, padding=1))
    return Sequential(stem, *blocks, GlobalAveragePool(), Dense(channels, classes))


resnet50 = partial(bottleneck_resnet, depths=(3, 4, 6, 3), width=64)
resnext101 = partial(bottleneck_resnet, depths=(3, 4, 23, 3), width=128, groups=32)
se_resnext101 = partial(resnext101, excite=True)

BOTTLENECK_RESNETS = [
    Model(
        name=name,
        summary=summary,
        build=build,
        input_shape=(224, 224, 3),
        classes=1000,
        epoch_size=1_281_167,
        optimizer="momentum",
        lr=0.01,
        cpu_batch_size=cpu_batch_size,
        gpu_batch_size=16 * cpu_batch_size,
        verify_size=64,
    )
    for name, summary, build, cpu_batch_size in (
        ("resnet50", "ResNet-50 v1.5", resnet50, 4),
        ("resnext101-32x4d", "ResNeXt-101, 32 groups", resnext101, 2),
        ("se-resnext101-32x4d", "The same, with channel gates", se_resnext101, 2),
    )
]
