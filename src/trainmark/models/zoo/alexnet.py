from trainmark.models.layers import (
    AveragePool,
    Conv,
    Dense,
    Flatten,
    Layer,
    MaxPool,
    ReLU,
    Sequential,
    Shape,
)
from trainmark.models.model import Model
from trainmark.models.shapes import output_shape


def alexnet_cifar(input_shape: Shape, classes: int) -> Layer:
    features = Sequential(
        Sequential(Conv(input_shape[2], 32, 5, padding=2), MaxPool(3, 2), ReLU()),
        Sequential(Conv(32, 32, 5, padding=2), ReLU(), MaxPool(3, 2)),
        Sequential(Conv(32, 64, 5, padding=2), ReLU(), AveragePool(3, 2)),
        Flatten(),
    )
    return Sequential(features, Dense(output_shape(features, input_shape)[0], classes))


ALEXNET_CIFAR = Model(
    name="alexnet-cifar",
    summary="cuda-convnet's three-convolution CIFAR net",
    build=alexnet_cifar,
    input_shape=(32, 32, 3),
    epoch_size=50_000,
    optimizer="momentum",
    lr=0.01,
    cpu_batch_size=128,
    gpu_batch_size=1024,
)
