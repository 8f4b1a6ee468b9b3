from trainmark.models.layers import (
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Flatten,
    Layer,
    MaxPool,
    ReLU,
    Sequential,
    Shape,
)
from trainmark.models.model import Model
from trainmark.models.shapes import output_shape


def conv_bn_relu(channels_in: int, width: int) -> Layer:
    # Its bias does nothing before BatchNorm, but it is part of the benchmark's usual VGG.
    return Sequential(Conv(channels_in, width, 3, padding=1), BatchNorm(width), ReLU())


def group(channels_in: int, width: int, convolutions: int, dropout: float) -> Layer:
    rest = [Sequential(Dropout(dropout), conv_bn_relu(width, width))] * (convolutions - 1)
    return Sequential(conv_bn_relu(channels_in, width), *rest, MaxPool(2, 2))


def vgg16(input_shape: Shape, classes: int) -> Layer:
    features = Sequential(
        group(input_shape[2], 64, 2, dropout=0.3),
        group(64, 128, 2, dropout=0.4),
        group(128, 256, 3, dropout=0.4),
        group(256, 512, 3, dropout=0.4),
        group(512, 512, 3, dropout=0.4),
        Flatten(),
    )
    (width,) = output_shape(features, input_shape)
    return Sequential(
        features,
        Sequential(Dropout(0.5), Dense(width, 512, "he"), BatchNorm(512, spatial=False), ReLU()),
        Sequential(Dropout(0.5), Dense(512, 512)),
        Dense(512, classes),
    )


VGG16 = Model(
    name="vgg16",
    summary="VGG-16 with BatchNorm and dropout",
    build=vgg16,
    input_shape=(32, 32, 3),
    epoch_size=50_000,
    optimizer="adam",
    lr=0.001,
    cpu_batch_size=32,
    gpu_batch_size=256,
)
