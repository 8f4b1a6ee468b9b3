"""Trains on 20 samples in batches of 8, 8 and 4, for two epochs, in the way that is named."""

import sys

import numpy as np
import paddle
from paddle import nn


class Rows(paddle.io.Dataset):
    def __init__(self, count=20):
        self.rows = np.random.default_rng(0).normal(size=(count, 3)).astype("float32")

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index], self.rows[index, :1]


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 5), nn.Linear(5, 1)

    def forward(self, x):
        return self.last(self.first(x).tanh())


def batches(**options):
    loader = paddle.io.DataLoader(Rows(), batch_size=8, **options)
    for _ in range(2):
        yield from loader


def adam(network):
    return paddle.optimizer.Adam(parameters=network.parameters())


def loss_of(network, x, y):
    return ((network(x) - y) ** 2).mean()


def loop(network, optimizer, data):
    for x, y in data:
        loss_of(network, x, y).backward()
        optimizer.step()
        optimizer.clear_grad()


def plain():
    loop(network := Network(), adam(network), batches())


def with_a_worker():
    loop(network := Network(), adam(network), batches(num_workers=1, persistent_workers=True))


def without_a_loader():
    rows = paddle.to_tensor(Rows().rows)
    data = [(each, each[:, :1]) for each in rows.split([8, 8, 4])] * 2
    loop(network := Network(), adam(network), data)


def read_ahead():
    loop(network := Network(), adam(network), list(batches()))


def minimizing():
    optimizer = adam(network := Network())
    for x, y in batches():
        (loss := loss_of(network, x, y)).backward()
        optimizer.minimize(loss)
        network.clear_gradients()


def own_optimizer():
    class Logging(paddle.optimizer.AdamW):
        def step(self):
            super().step()

    network = Network()
    inner = Logging(parameters=[{"params": network.parameters()}])
    loop(network, inner, batches())


def look_ahead():
    network = Network()
    loop(network, paddle.incubate.LookAhead(adam(network)), batches())


def two_optimizers():
    network = Network()
    optimizers = adam(network.first), adam(network.last)
    for x, y in batches():
        loss_of(network, x, y).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.clear_grad()


def with_a_closure():
    network = Network()
    optimizer = paddle.optimizer.LBFGS(0.1, max_iter=3, parameters=network.parameters())
    for x, y in batches():

        def closure(x=x, y=y):
            optimizer.clear_grad()
            (loss := loss_of(network, x, y)).backward()
            return loss

        optimizer.step(closure)


def scaled():
    optimizer, scaler = adam(network := Network()), paddle.amp.GradScaler()
    for x, y in batches():
        with paddle.amp.auto_cast():
            loss = loss_of(network, x, y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()


def recomputing():
    class Forgetful(Network):
        def forward(self, x):
            hidden = self.first(x)
            return paddle.distributed.fleet.utils.recompute(
                self.last, hidden, preserve_rng_state=False
            )

    loop(network := Forgetful(), adam(network), batches())


def static():
    loop(network := paddle.jit.to_static(Network()), adam(network), batches())


def static_full_graph():
    loop(network := paddle.jit.to_static(Network(), full_graph=True), adam(network), batches())


def static_loss():
    optimizer, loss = adam(network := Network()), paddle.jit.to_static(loss_of)
    for x, y in batches():
        loss(network, x, y).backward()
        optimizer.step()
        optimizer.clear_grad()


def static_step():
    optimizer = adam(network := Network())

    @paddle.jit.to_static
    def step(x, y):
        loss_of(network, x, y).backward()
        optimizer.step()
        optimizer.clear_grad()

    for x, y in batches():
        step(x, y)


def accumulating():
    optimizer = adam(network := Network())
    for number, (x, y) in enumerate(batches(), 1):
        loss_of(network, x, y).backward()
        if number % 2 == 0:
            optimizer.step()
            optimizer.clear_grad()


def validating_and_saving():
    optimizer = adam(network := Network())
    for _ in range(2):
        network.train()
        loop(network, optimizer, paddle.io.DataLoader(Rows(), batch_size=8))
        network.eval()
        for x, y in paddle.io.DataLoader(Rows(7), batch_size=5):
            loss_of(network, x, y)
        paddle.save(network.state_dict(), "weights.pdparams")
    network.train()


def fit():
    model = paddle.Model(network := Network())
    model.prepare(adam(network), nn.MSELoss())
    model.fit(Rows(), Rows(7), batch_size=8, epochs=2, shuffle=False, verbose=0, save_dir="saved")


def text():
    """Each row has 4 tokens, and 2 of padding."""
    network = nn.Sequential(nn.Embedding(9, 3, padding_idx=0), nn.Linear(3, 1))
    ids = paddle.to_tensor([[1, 2, 3, 4, 0, 0]] * 8)
    loop(network, adam(network), [(ids, 1.0)] * 2)


globals()[sys.argv[1]]()
