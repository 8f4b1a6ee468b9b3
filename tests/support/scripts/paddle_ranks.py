"""Each rank trains for ever on batches of 4."""

import sys

import paddle
import paddle.distributed as dist


def train():
    dist.init_parallel_env()
    network = paddle.DataParallel(paddle.nn.Linear(3, 1))
    optimizer = paddle.optimizer.SGD(0.01, parameters=network.parameters())
    while True:
        network(paddle.randn([4, 3])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()


if __name__ == "__main__":
    dist.spawn(train, nprocs=2, backend="gloo") if "spawn" in sys.argv else train()
