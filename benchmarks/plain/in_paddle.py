"""Four models as a PaddlePaddle user would write them, with the framework's defaults."""

import sys

import paddle
from paddle import Tensor, nn, optimizer
from paddle.nn import functional
from turn_taking import looped, serve
from workloads import RESNET20_WIDTHS, SECOND_BIASES, WORKLOADS


def conv_bn(channels: int, width: int, kernel: int, stride: int = 1) -> nn.Layer:
    conv = nn.Conv2D(channels, width, kernel, stride, kernel // 2, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(width))


class Block(nn.Layer):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = width // channels
        self.first, self.second = conv_bn(channels, width, 3, stride), conv_bn(width, width, 3)
        self.shortcut = conv_bn(channels, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.second(functional.relu(self.first(x))) + self.shortcut(x))


def resnet20() -> nn.Layer:
    return nn.Sequential(
        conv_bn(3, 16, 3),
        nn.ReLU(),
        *map(Block, [16, *RESNET20_WIDTHS], RESNET20_WIDTHS),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


def fcn5() -> nn.Layer:
    return nn.Sequential(
        nn.Flatten(),
        *(nn.Linear(784, 2048), nn.Sigmoid()),
        *(nn.Linear(2048, 4096), nn.Sigmoid()),
        *(nn.Linear(4096, 1024), nn.Sigmoid()),
        nn.Linear(1024, 10),
    )


class WordModel(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.out = nn.Embedding(10_000, 256), nn.Linear(256, 10_000)
        self.lstm = nn.LSTM(256, 256, num_layers=2)

    def forward(self, words: Tensor) -> Tensor:
        return self.out(self.lstm(self.embed(words))[0])


class DecoderBlock(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 3 * 768))
        self.out = nn.Linear(768, 768)
        self.mlp = nn.Sequential(
            nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU(True), nn.Linear(3072, 768)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).reshape([0, 0, 3, 12, 64]).unbind(2)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.flatten(2))
        return x + self.mlp(x)


class GPT2(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50_257, 768), nn.Embedding(1024, 768)
        self.blocks = nn.Sequential(*(DecoderBlock() for _ in range(12)), nn.LayerNorm(768))

    def forward(self, words: Tensor) -> Tensor:
        x = self.words(words) + self.places.weight[: words.shape[1]]
        return paddle.matmul(self.blocks(x), self.words.weight, transpose_y=True)


paddle.set_device("cpu")
name = sys.argv[2]
work = WORKLOADS[name]
model = {"resnet20": resnet20, "fcn5": fcn5, "lstm-ptb": WordModel, "gpt2": GPT2}[name]()
weights = [tensor for tensor in model.parameters() if not tensor.stop_gradient]
assert sum(tensor.size for tensor in weights) == work.parameters + SECOND_BIASES.get(name, 0)
updater = {
    "resnet20": lambda: optimizer.Momentum(0.01, 0.9, weights),
    "fcn5": lambda: optimizer.Momentum(0.05, 0.9, weights),
    "lstm-ptb": lambda: optimizer.SGD(0.1, weights, grad_clip=nn.ClipGradByGlobalNorm(5.0)),
    "gpt2": lambda: optimizer.AdamW(3e-4, 0.9, 0.95, parameters=weights, weight_decay=0.1),
}[name]()
inputs, labels = map(paddle.to_tensor, work.batch())
if inputs.ndim == 4:
    inputs = inputs.transpose([0, 3, 1, 2]).contiguous()


def step() -> None:
    functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten()).backward()
    updater.step()
    updater.clear_grad()


serve(looped(step))
