"""Data-parallel epochs of 100 samples in batches of 16, so 4 steps each for two ranks.

With `spawn` it starts its own ranks. Rank 0 alone saves, which takes 0.3 s.
"""

import os
import sys
import time

import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Slow:
    def __reduce__(self):
        time.sleep(0.3)
        return int, ()


def train(rank, meeting=None):
    with open("pids", "a") as pids:  # noqa: PTH123
        print(os.getpid(), file=pids)
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(6, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    data = TensorDataset(torch.randn(100, 6))
    for epoch in range(100):
        for (x,) in DataLoader(data, 16, sampler=DistributedSampler(data)):
            model(x).mean().backward()
            optimizer.step()
        if "crash" in sys.argv and rank == epoch == 1:
            raise ValueError("rank 1 gives up")
        if rank == 0:
            torch.save(Slow(), "checkpoint")


if "spawn" not in sys.argv:
    train(int(os.environ["RANK"]))
elif __name__ == "__main__":
    torch.multiprocessing.spawn(train, (f"file://{os.path.abspath('meeting')}",), 2)  # noqa: PTH100
