import torch
from step_log import BATCH, OPTIONS, ROWS
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def network():
    """About 100 modules."""
    if OPTIONS.empty:
        return nn.Sequential(nn.Linear(64, 10), *(nn.Identity() for _ in range(100)))
    blocks = (nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.ReLU()) for _ in range(25))
    return nn.Sequential(nn.Linear(64, 256), *blocks, nn.Linear(256, 10))


def loader():
    rows = TensorDataset(torch.randn(ROWS, 64), torch.randint(10, (ROWS,)))
    return DataLoader(rows, BATCH, shuffle=True)
