"""Compiles the part that is named, and prints what the compiler made of it. Epochs of 100."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

PART = sys.argv[1]


class Block(nn.Linear):
    def __call__(self, x):
        return super().__call__(x)

    def forward(self, x):
        x = super().forward(x)
        if PART == "broken":
            torch._dynamo.graph_break()
        return x.relu()


def step(x):
    optimizer.zero_grad()
    model(x).mean().backward()
    optimizer.step()


model = nn.Sequential(Block(6, 6), Block(6, 6))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if PART == "step":
    step = torch.compile(step, backend="eager")
else:
    model = torch.compile(model, backend="eager", fullgraph=PART == "model")
for epoch in range(4):
    for (x,) in DataLoader(TensorDataset(torch.randn(100, 6)), 32):
        step(x)
    if epoch == 1:
        print("graphs", dict(torch._dynamo.utils.counters["stats"]))
