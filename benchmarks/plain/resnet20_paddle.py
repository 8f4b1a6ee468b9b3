"""ResNet-20 as a PaddlePaddle user would write it, with the framework's defaults."""

import paddle
from paddle import nn
from paddle.nn.functional import cross_entropy, relu
from turn_taking import BATCH_SIZE, serve


def conv_bn(channels: int, width: int, kernel: int, stride: int = 1) -> nn.Layer:
    conv = nn.Conv2D(channels, width, kernel, stride, kernel // 2, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(width))


class Block(nn.Layer):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = width // channels
        self.first, self.second = conv_bn(channels, width, 3, stride), conv_bn(width, width, 3)
        self.shortcut = conv_bn(channels, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return relu(self.second(relu(self.first(x))) + self.shortcut(x))


paddle.set_device("cpu")
widths = [16] * 4 + [32] * 3 + [64] * 3
model = nn.Sequential(
    conv_bn(3, 16, 3),
    nn.ReLU(),
    *map(Block, widths, widths[1:]),
    nn.AdaptiveAvgPool2D(1),
    nn.Flatten(),
    nn.Linear(64, 10),
)
assert sum(tensor.size for tensor in model.parameters() if not tensor.stop_gradient) == 272_474
optimizer = paddle.optimizer.Momentum(0.01, 0.9, parameters=model.parameters())
images, labels = paddle.randn([BATCH_SIZE, 3, 32, 32]), paddle.randint(0, 10, [BATCH_SIZE])


def step() -> None:
    cross_entropy(model(images), labels).backward()
    optimizer.step()
    optimizer.clear_grad()


serve(step)
