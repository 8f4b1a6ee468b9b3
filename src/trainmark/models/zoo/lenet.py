from trainmark.models.layers import Conv, Dense, Flatten, Layer, MaxPool, ReLU, Sequential, Shape
from trainmark.models.model import Model
from trainmark.models.shapes import output_shape


def lenet(input_shape: Shape, classes: int) -> Layer:
    features = Sequential(
        Sequential(Conv(input_shape[2], 20, 5), ReLU(), MaxPool(2, 2)),
        Sequential(Conv(20, 50, 5), ReLU(), MaxPool(2, 2)),
        Flatten(),
    )
    return Sequential(features, Dense(output_shape(features, input_shape)[0], classes))


LENET = Model(
    name="lenet",
    summary="Two convolutions and a dense layer",
    build=lenet,
    input_shape=(28, 28, 1),
    epoch_size=60_000,
    optimizer="adam",
    lr=0.001,
    cpu_batch_size=128,
    gpu_batch_size=1024,
)
