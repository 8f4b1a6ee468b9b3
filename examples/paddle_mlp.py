"""trainmark run examples/paddle_mlp.py:simple, or :custom for an own optimizer, step and loader."""

import paddle
from paddle import nn


def simple(batch_size: int = 64) -> dict:
    return {
        "model": nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10)),
        "batch": (paddle.randn([batch_size, 784]), paddle.randint(0, 10, [batch_size])),
        "loss": lambda model, batch: nn.functional.cross_entropy(model(batch[0]), batch[1]),
    }


def custom(batch_size: int = 64) -> dict:
    def step(model: nn.Layer, optimizer: paddle.optimizer.Optimizer, batch: list) -> paddle.Tensor:
        loss = example["loss"](model, batch)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    example = simple(1000)
    samples = list(zip(*(tensor.numpy() for tensor in example["batch"]), strict=True))
    return {
        "model": example["model"],
        "optimizer": paddle.optimizer.RMSProp(1e-3, parameters=example["model"].parameters()),
        "step": step,
        "loader": paddle.io.DataLoader(samples, batch_size=batch_size, shuffle=True),
    }
