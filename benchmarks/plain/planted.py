"""A training script with one planted cause of slowness, which it times by its own clock.

Given a number of steps, it prints the shares of their time that the cause and its whole phase took.
"""

import contextlib
import os
import sys
import time
from collections import Counter

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

CAUSE = sys.argv[1]
STEPS = int(sys.argv[2]) if sys.argv[2:] else None
WARMUP, BATCH, WIDTH = 20, 16, 256
spent, phases = 0.0, Counter()


@contextlib.contextmanager
def timed(phase):
    start = time.perf_counter()
    yield
    phases[phase] += time.perf_counter() - start


class Samples(Dataset):
    def __init__(self):
        self.inputs = torch.randn(1024, WIDTH)

    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        global spent
        if CAUSE == "getitem":
            start = time.perf_counter()
            time.sleep(0.001)  # getitem
            spent += time.perf_counter() - start
        if CAUSE == "short":
            start, total = time.perf_counter(), 0
            for number in range(500):
                total += pow(number, 65_537, 1_000_003)  # short
            spent += time.perf_counter() - start
        return self.inputs[index % 1024], index % 10


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(WIDTH, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
        )
        self.offsets = nn.ParameterList(torch.zeros(10) for _ in range(600 * (CAUSE == "update")))

    def forward(self, inputs):
        global spent
        if CAUSE == "forward":
            start, total = time.perf_counter(), 0
            for number in range(20_000):
                total += pow(number, 65_537, 1_000_003)  # forward
            spent += time.perf_counter() - start
        return self.layers(inputs)


def main():
    global spent
    torch.set_num_threads(1)
    rank, model = int(os.environ.get("RANK", 0)), Network()
    layers = model.layers
    if CAUSE == "rank":
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    for offset in model.offsets if CAUSE == "update" else ():
        offset.grad = torch.ones(10)
    kind = torch.optim.Adam if CAUSE == "update" else torch.optim.SGD
    optimizer = kind(model.parameters(), lr=1e-4, foreach=False)
    batches = iter(DataLoader(Samples(), BATCH))
    for step in range(WARMUP + (STEPS or 10**9)):
        if step == WARMUP:
            began, spent = time.perf_counter(), 0.0
            phases.clear()
        with timed("short" if CAUSE == "short" else "getitem"):
            inputs, labels = next(batches)
        if CAUSE == "rank" and rank == 1:
            with timed("rank"):
                time.sleep(0.08)  # rank
        with timed("forward"):
            loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        with timed("update"):
            optimizer.step()  # update
        # The offsets are outside the graph, and keep the gradient that they were given.
        layers.zero_grad()
    if rank == (CAUSE == "rank"):
        seconds = time.perf_counter() - began
        print((spent or phases[CAUSE]) / seconds, phases[CAUSE] / seconds)
    if CAUSE == "rank":
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
