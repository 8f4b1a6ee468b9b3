import math

from trainmark.models.layers import Dense, Flatten, Layer, Sequential, Shape, Sigmoid
from trainmark.models.model import Model


def fcn5(input_shape: Shape, classes: int) -> Layer:
    return Sequential(
        Flatten(),
        Sequential(Dense(math.prod(input_shape), 2048), Sigmoid()),
        Sequential(Dense(2048, 4096), Sigmoid()),
        Sequential(Dense(4096, 1024), Sigmoid()),
        Dense(1024, classes),
    )


FCN5 = Model(
    name="fcn5",
    summary="Four dense layers with sigmoids",
    build=fcn5,
    input_shape=(28, 28, 1),
    epoch_size=60_000,
    optimizer="momentum",
    lr=0.05,
    cpu_batch_size=256,
    gpu_batch_size=1024,
)
