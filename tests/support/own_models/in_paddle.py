"""Models that a plain Paddle loop trains, and some mistakes. A `_net` has 30 + 12 weights."""

import itertools

import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute
from paddle.optimizer import SGD, Adam


def _net():
    return nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 2))


def _square(model, batch):
    return model(batch).square().mean()


def _case(model, loss=_square, **others):
    found = {"model": model, "batch": paddle.randn([8, 5]), **others}
    return found if "step" in found else {"loss": loss, **found}


def _stepping(model, loss=_square, updates=lambda count: True, optimizer=None):
    counts = itertools.count()

    def step(model, optimizer, batch):
        value = loss(model, batch)
        value.backward()
        if updates(next(counts)):
            optimizer.step()
            optimizer.clear_grad()
        return value

    return _case(model, step=step, optimizer=optimizer or SGD(0.01, model.parameters()))


def sparse():
    model = nn.Sequential(nn.Embedding(1000, 4, sparse=True), nn.Linear(4, 2))
    return _case(model, batch=paddle.randint(1, 9, [8, 3]))


def lazy():
    with paddle.LazyGuard():
        return _case(_net())


def frozen_and_integer():
    model = _net()
    for weight in model[0].parameters():
        weight.trainable = False
    model[1].codes = model.create_parameter(
        [9], None, "int64", default_initializer=nn.initializer.Constant()
    )
    return _case(model)


def tied():
    model = nn.Sequential(nn.Linear(5, 5, bias_attr=False), nn.Linear(5, 5, bias_attr=False))
    model[1].weight = model[0].weight
    return _case(model)


def float64():
    return _case(_net().to(dtype="float64"), batch=paddle.randn([8, 5], "float64"))


def outside():
    model, scale = _net(), paddle.create_parameter([3], "float32")
    return _case(
        model,
        lambda model, batch: _square(model, batch) * scale.square().sum(),
        optimizer=SGD(0.01, [*model.parameters(), scale]),
    )


class _Wrapper:
    def __init__(self, inner):
        self._inner = inner

    def clear_grad(self):
        self._inner.clear_grad()

    def step(self):
        self._inner.step()


def wrapped():
    model = _net()
    return _case(model, optimizer=_Wrapper(Adam(parameters=model.parameters())))


def several():
    model = _net()
    return _case(model, optimizer=[Adam(parameters=layer.parameters()) for layer in model])


def closure():
    model = _net()
    optimizer = paddle.optimizer.LBFGS(0.01, max_iter=3, parameters=model.parameters())
    return _case(model, optimizer=optimizer)


def adversarial():
    def step(model, optimizers, batch):
        for name, sign in (("critic", 1), ("maker", -1)):
            optimizers[name].clear_grad()
            for part in model:
                for weight in model[part].parameters():
                    weight.stop_gradient = part != name
            loss = sign * model["critic"](model["maker"](batch)).mean()
            loss.backward()
            optimizers[name].step()
        return loss.item()

    model = nn.LayerDict(dict(zip(("maker", "critic"), _net(), strict=True)))
    optimizers = {name: Adam(parameters=part.parameters()) for name, part in model.items()}
    return _case(model, step=step, optimizer=optimizers)


def accumulating():
    return _stepping(_net(), updates=lambda count: count % 8 == 7)


def _stopping(after):
    model = nn.Sequential(*_net(), nn.BatchNorm1D(2))
    return _stepping(model, updates=lambda count: count < after)


def stops_in_warmup():
    return _stopping(3)


def stops_in_timing():
    return _stopping(10)


def only_decays():
    def step(model, optimizer, batch):
        optimizer.clear_grad()
        loss = _square(model, batch)
        if next(counts) < 3:
            loss.backward()
        optimizer.step()
        return loss

    model, counts = _net(), itertools.count()
    return _case(model, step=step, optimizer=paddle.optimizer.AdamW(parameters=model.parameters()))


def schedule_ends():
    def updates(count):
        optimizer.set_lr(0.01 * (count < 10))
        return True

    model = _net()
    optimizer = SGD(0.01, model.parameters())
    return _stepping(model, updates=updates, optimizer=optimizer)


def detached():
    return _case(_net(), lambda model, batch: _square(model[1], model[0](batch).detach()))


def converged():
    model = nn.Linear(5, 1, bias_attr=nn.initializer.Constant(100))
    return _stepping(model, lambda model, batch: nn.functional.relu(1 - model(batch)).mean())


def vector_loss():
    return _case(_net(), lambda model, batch: model(batch).sum(1))


def pair_of_losses():
    return _case(_net(), lambda model, batch: (_square(model, batch), 0))


def no_gradient():
    return _case(_net(), lambda model, batch: _square(model, batch).detach())


def wrong_arguments():
    return _case(_net(), lambda batch: batch)


def raises():
    return _case(_net(), lambda model, batch: model(batch[:, :3]))


class _Sum(nn.Layer):
    """Gives the batch's mean times the sum of the weights that it uses."""

    def __init__(self, reentrant=None, uses="abc"):
        super().__init__()
        self.parts = nn.LayerDict({name: nn.Linear(1, 1, bias_attr=False) for name in "abc"})
        self._reentrant, self._uses = reentrant, uses

    def forward(self, batch):
        inputs = batch.mean().reshape([1, 1])
        inputs.stop_gradient = False
        return sum(self._part(name, inputs) for name in self._uses).sum()

    def total(self, batch):
        return self(batch)

    def _part(self, name, inputs):
        if self._reentrant is None or name != "a":
            return self.parts[name](inputs)
        options = {"use_reentrant": self._reentrant, "preserve_rng_state": False}
        return recompute(self.parts[name], inputs, **options)


def _summing(model, rank, call=None):
    """Rank 0's batch is all ones, and rank 1's all twos."""
    found = _stepping(model, call) if call else _case(model, lambda model, batch: model(batch))
    return found | {"batch": paddle.full([8, 5], rank + 1.0)}


def reentrant(rank):
    return _summing(_Sum(True), rank)


def reentrant_with_step(rank):
    return _summing(_Sum(True), rank, lambda model, batch: model(batch))


def reentrant_twice(rank):
    return _summing(_Sum(True, "aabc"), rank)


def reentrant_and_unused(rank):
    return _summing(_Sum(True, "ab"), rank)


def reentrant_and_sometimes(rank):
    return _summing(_Sum(True, "ab" if rank else "abc"), rank)


def checkpoint_and_sometimes(rank):
    return _summing(_Sum(False, "ab" if rank else "abc"), rank)


def step_by_forward(rank):
    return _summing(_Sum(), rank, lambda model, batch: model(batch))


def step_by_method(rank):
    return _summing(_Sum(), rank, lambda model, batch: model.total(batch))


def step_by_hand():
    def step(model, _optimizer, batch):
        loss, weights = _square(model, batch), model.parameters()
        for weight, gradient in zip(weights, paddle.grad(loss, weights), strict=True):
            weight.set_value(weight - 0.01 * gradient)
        return loss

    return _case(_net(), step=step, optimizer=(), batch=paddle.ones([8, 5]))


def step_by_both(rank):
    def call(model, batch):
        return model(batch) + model.parts["c"].weight.sum() * batch.mean()

    return _summing(_Sum(uses="ab"), rank, call)
