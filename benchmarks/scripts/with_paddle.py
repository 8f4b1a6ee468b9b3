import numpy as np
import paddle
from paddle import nn
from step_log import BATCH, OPTIONS, ROWS, StepLog


class Rows(paddle.io.Dataset):
    def __init__(self):
        self.x = np.random.default_rng(0).normal(size=(ROWS, 64)).astype("float32")

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return self.x[index], np.int64(index % 10)


if OPTIONS.empty:
    model = nn.Sequential(nn.Linear(64, 10), *(nn.Identity() for _ in range(100)))
else:
    blocks = (nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.ReLU()) for _ in range(25))
    model = nn.Sequential(nn.Linear(64, 256), *blocks, nn.Linear(256, 10))
optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
batches, log = paddle.io.DataLoader(Rows(), batch_size=BATCH, shuffle=True), StepLog()
while True:
    for x, y in batches:
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()
        log.add(len(x))
