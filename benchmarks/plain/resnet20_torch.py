"""ResNet-20 as a PyTorch user would write it, with the framework's defaults."""

import torch
from torch import nn
from turn_taking import BATCH_SIZE, serve


def conv_bn(channels: int, width: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width))


class Block(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = width // channels
        self.first, self.second = conv_bn(channels, width, 3, stride), conv_bn(width, width, 3)
        self.shortcut = conv_bn(channels, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


widths = [16] * 4 + [32] * 3 + [64] * 3
model = nn.Sequential(
    conv_bn(3, 16, 3),
    nn.ReLU(inplace=True),
    *map(Block, widths, widths[1:]),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(64, 10),
)
assert sum(parameter.numel() for parameter in model.parameters()) == 272_474
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
images, labels = torch.randn(BATCH_SIZE, 3, 32, 32), torch.randint(10, (BATCH_SIZE,))


def step() -> None:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()


serve(step)
