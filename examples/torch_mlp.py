"""trainmark run examples/torch_mlp.py:simple, or :custom for an own optimizer, step and loader."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def simple(batch_size: int = 64, width: int = 512) -> dict:
    return {
        "model": nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 10)),
        "batch": (torch.randn(batch_size, 784), torch.randint(10, (batch_size,))),
        "loss": lambda model, batch: nn.functional.cross_entropy(model(batch[0]), batch[1]),
    }


def custom(batch_size: int = 64) -> dict:
    def step(model: nn.Module, optimizer: torch.optim.Optimizer, batch: list) -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch[0]), batch[1], label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        return loss

    model = simple()["model"]
    samples = TensorDataset(torch.randn(1000, 784), torch.randint(10, (1000,)))
    return {
        "model": model,
        "optimizer": torch.optim.RMSprop(model.parameters(), lr=1e-3),
        "step": step,
        "loader": DataLoader(samples, batch_size, shuffle=True),
    }
