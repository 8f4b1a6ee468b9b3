"""Models that a plain PyTorch loop trains, and some mistakes. A `_net` has 30 + 12 weights."""

import itertools

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from support.own_models import TIMED, WARMUP


def _net():
    return nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 2))


def _square(model, batch):
    return model(batch).abs().square().mean()


def _case(model, loss=_square, dtype=torch.float32, **others):
    found = {"model": model, "batch": torch.randn(8, 5, dtype=dtype), **others}
    return found if "step" in found else {"loss": loss, **found}


def _stepping(model, loss=_square, updates=lambda count: True, optimizer=None):
    counts = itertools.count()

    def step(model, optimizer, batch):
        value = loss(model, batch)
        value.backward()
        if updates(next(counts)):
            optimizer.step()
            optimizer.zero_grad()
        return value

    return _case(model, step=step, optimizer=optimizer or torch.optim.SGD(model.parameters(), 0.01))


def sparse():
    model = nn.Sequential(nn.Embedding(1000, 4, sparse=True), nn.Linear(4, 2))
    return _case(model, batch=torch.randint(1, 9, (8, 3)))


def sparse_by_function():
    def loss(model, batch):
        return nn.functional.embedding(batch, model.weight, sparse=True).square().mean()

    return _case(nn.Linear(4, 100, bias=False), loss, batch=torch.randint(100, (8,)))


def sparse_matrix():
    model = nn.ParameterList([nn.Parameter(torch.eye(5).to_sparse())])
    return _case(model, lambda m, b: torch.sparse.mm(m[0], b.T).square().mean())


def complex_weights():
    return _case(nn.Linear(5, 2, dtype=torch.cfloat), dtype=torch.cfloat)


def imaginary_parts():
    model = nn.Linear(5, 2, bias=False, dtype=torch.cfloat)
    return _case(model, lambda m, b: (m.weight.imag - b.mean()).square().sum())


def lazy():
    return _case(nn.Sequential(nn.LazyLinear(5), nn.LazyLinear(2)))


def lazy_with_step():
    model = lazy()["model"]
    return _stepping(model, optimizer=torch.optim.Adam(model.parameters()))


def frozen_and_integer():
    model = _net()
    model[0].requires_grad_(False)
    model[1].codes = nn.Parameter(torch.arange(9), requires_grad=False)
    model[1].mask = nn.Parameter(torch.full((3,), -torch.inf), requires_grad=False)
    return _case(model)


def tied():
    model = nn.Sequential(nn.Linear(5, 5, bias=False), nn.Linear(5, 5, bias=False))
    model[1].weight = model[0].weight
    return _case(model)


def float64():
    return _case(_net().double(), dtype=torch.float64)


def bfloat16():
    return _case(_net().bfloat16(), dtype=torch.bfloat16)


def wide_bfloat16():
    model = nn.Linear(1000, 1, bias=False, dtype=torch.bfloat16)
    nn.init.zeros_(model.weight)
    return _case(model, lambda model, batch: model.weight.float().sum())


def _with_scale():
    scale = nn.Parameter(torch.ones(3))
    return _net(), scale, lambda model, batch: _square(model, batch) * scale.square().sum()


def outside():
    model, scale, loss = _with_scale()
    return _case(model, loss, optimizer=torch.optim.SGD([*model.parameters(), scale], 0.01))


def outside_untrained():
    model, _, loss = _with_scale()
    return _case(model, loss)


class _Wrapper:
    def __init__(self, inner):
        self._inner = inner

    def zero_grad(self):
        self._inner.zero_grad()

    def step(self, *closure):
        self._inner.step(*closure)


def wrapped():
    model = _net()
    return _case(model, optimizer=_Wrapper(torch.optim.Adam(model.parameters())))


class _Masters(_Wrapper):
    def __init__(self, model):
        self._pairs = [(each, nn.Parameter(each.float())) for each in model.parameters()]
        super().__init__(torch.optim.SGD([master for _, master in self._pairs], 0.01))

    @torch.no_grad()
    def step(self):
        for weight, master in self._pairs:
            master.grad, weight.grad = weight.grad.float(), None
        super().step()
        for weight, master in self._pairs:
            weight.copy_(master)


def master_copies():
    found = bfloat16()
    return found | {"optimizer": _Masters(found["model"])}


def several():
    model = _net()
    first, second = (torch.optim.Adam(layer.parameters()) for layer in model)
    schedule = torch.optim.lr_scheduler.ExponentialLR(first, 0.9)
    return _case(model, optimizer={"trunk": (first, schedule), "head": _Wrapper(second)})


def closure():
    model = _net()
    return _case(model, optimizer=_Wrapper(torch.optim.LBFGS(model.parameters(), 0.01, max_iter=3)))


def adversarial():
    def step(model, optimizers, batch):
        for name, sign in (("critic", 1), ("maker", -1)):
            optimizers[name].zero_grad()
            model[name].requires_grad_(True)
            loss = sign * model["critic"](model["maker"](batch)).mean()
            loss.backward()
            model[name].requires_grad_(False)
            optimizers[name].step()
        return loss.item()

    model = nn.ModuleDict(dict(zip(("maker", "critic"), _net(), strict=True)))
    optimizers = {name: torch.optim.Adam(part.parameters()) for name, part in model.items()}
    return _case(model, step=step, optimizer=optimizers)


def accumulating():
    return _stepping(_net(), updates=lambda count: count % 8 == 7)


def _stopping(after):
    model = nn.Sequential(*_net(), nn.BatchNorm1d(2))
    return _stepping(model, updates=lambda count: count < after)


def stops_in_warmup():
    return _stopping(3)


def stops_in_timing():
    return _stopping(10)


def only_decays():
    def step(model, optimizer, batch):
        optimizer.zero_grad(set_to_none=False)
        loss = _square(model, batch)
        if next(counts) < 3:
            loss.backward()
        optimizer.step()
        return loss

    model, counts = _net(), itertools.count()
    return _case(model, step=step, optimizer=torch.optim.AdamW(model.parameters()))


def schedule_ends():
    def updates(count):
        optimizer.param_groups[0]["lr"] = 0.01 * (count < 10)
        return True

    model = _net()
    optimizer = torch.optim.SGD(model.parameters())
    return _stepping(model, updates=updates, optimizer=optimizer)


def detached():
    return _case(_net(), lambda model, batch: _square(model[1], model[0](batch).detach()))


def converged():
    model = nn.Linear(5, 1)
    nn.init.constant_(model.bias, 100)
    return _stepping(model, lambda model, batch: (1 - model(batch)).relu().mean())


def updates_just_after_the_timing():
    # The first step and the read-back come before warm-up.
    return _stepping(_net(), updates=lambda count: count == 2 + WARMUP + TIMED)


def averaged():
    model = nn.ModuleList([net := _net(), torch.optim.swa_utils.AveragedModel(net)])
    return _case(model, lambda model, batch: _square(model[0], batch))


def compiles_itself():
    return _case(torch.compile(_net(), backend="eager"))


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


def refused_in_backward():
    return _case(_net(), lambda model, batch: model(batch).exp().add_(1).sum())


class _Sum(nn.Module):
    """Gives the batch's mean times the sum of the weights that it uses."""

    def __init__(self, reentrant=None, uses=lambda count: "ab"):
        super().__init__()
        self.parts = nn.ModuleDict({name: nn.Linear(1, 1, bias=False) for name in "abc"})
        self._reentrant, self._uses, self._counts = reentrant, uses, itertools.count()

    def forward(self, batch):
        inputs = batch.mean().reshape(1).requires_grad_()
        return sum(self._part(name, inputs) for name in self._uses(next(self._counts))).sum()

    def total(self, batch):
        return self(batch)

    def _part(self, name, inputs):
        if self._reentrant is None or name != "a":
            return self.parts[name](inputs)
        return checkpoint(self.parts[name], inputs, use_reentrant=self._reentrant)


def _summing(model, rank, call=None):
    """Rank 0's batch is all ones, and rank 1's all twos."""
    found = _stepping(model, call) if call else _case(model, lambda model, batch: model(batch))
    return found | {"batch": torch.full((8, 5), rank + 1.0)}


def reentrant(rank):
    return _summing(_Sum(True, lambda count: "abc"), rank)


def reentrant_with_step(rank):
    return _summing(_Sum(True, lambda count: "abc"), rank, lambda model, batch: model(batch))


def reentrant_and_unused(rank):
    return _summing(_Sum(True), rank)


def reentrant_twice(rank):
    return _summing(_Sum(True, lambda count: "aabc"), rank)


def reentrant_and_sometimes(rank):
    return _summing(_Sum(True, lambda count: "ab" if count and rank else "abc"), rank)


def checkpoint_and_sometimes(rank):
    return _summing(_Sum(False, lambda count: "ab" if rank else "abc"), rank)


def step_by_forward(rank):
    return _summing(_Sum(uses=lambda count: "abc"), rank, lambda model, batch: model(batch))


def step_by_method(rank):
    return _summing(_Sum(uses=lambda count: "abc"), rank, lambda model, batch: model.total(batch))


def step_by_hand():
    def step(model, _optimizer, batch):
        loss, weights = _square(model, batch), list(model.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.data -= 0.01 * gradient
        return loss

    return _case(_net(), step=step, optimizer=(), batch=torch.ones(8, 5))


def step_by_both(rank):
    def call(model, batch):
        return model(batch) + model.parts["c"].weight.sum() * batch.mean()

    return _summing(_Sum(), rank, call)
