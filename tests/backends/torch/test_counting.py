"""The samples and operations of PyTorch models, against values worked out by hand."""

from pathlib import Path

import pytest

import trainmark
from support.native_jobs import measure_all

MODELS = """
import random
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

def own(model, batch, output=lambda m, b: m(b), **more):
    key = "loader" if more.pop("loads", False) else "batch"
    loss = lambda m, b: output(m, b).abs().square().mean()
    return {"model": model, key: batch, "loss": loss, **more}

def two():
    return nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 3))

def dense(batch_size=8):
    return own(two(), torch.randn(batch_size, 5))

def scripted():
    return own(torch.jit.script(two()), torch.randn(8, 5))

def recomputed(reentrant=False):
    output = lambda m, b: checkpoint(m[1], m[0](b), use_reentrant=reentrant)
    return own(two(), torch.randn(8, 5), output)

def reentrant():
    return recomputed(True)

def multiplying_optimizer():
    class Orthogonal(torch.optim.SGD):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"][::2]:
                weight -= 0.01 * weight.grad @ weight.T @ weight
    model = two()
    return own(model, torch.randn(8, 5), optimizer=Orthogonal(model.parameters()))

def own_step():
    def step(model, optimizer, batch):
        optimizer.zero_grad()
        (loss := model(batch).square().mean()).backward()
        optimizer.step()
        return loss
    model = two()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    return {"model": model, "batch": torch.randn(8, 5), "step": step, "optimizer": optimizer}

def grouped():
    model = nn.Sequential(nn.Conv2d(4, 8, 3, groups=4), nn.ConvTranspose2d(8, 2, 2, groups=2))
    return own(model, torch.randn(2, 4, 6, 6))

def attention():
    return own(nn.Linear(8, 8), torch.randn(2, 3, 10, 8), lambda m, b: attend(*[m(b)] * 3))

def lstm():
    return own(nn.LSTM(5, 6, batch_first=True), torch.randn(4, 30, 5), lambda m, b: m(b)[0])

def short_last():
    return own(two(), DataLoader(torch.randn(27, 5), 8), loads=True)

def lengths():
    return own(two(), [torch.randn(2, n, 5) for n in (1, 2, 3, 4, 5, 6, 7)], loads=True)

def bilinear():
    return own(nn.Bilinear(5, 5, 2), torch.randn(8, 5), lambda m, b: m(b, b))

def sparse():
    batch = torch.eye(8).to_sparse(), torch.randn(8, 5)
    return own(two(), batch, lambda m, b: torch.mm(b[0], m(b[1])))

def alternating():
    steps = iter(range(99))
    return own(two(), torch.randn(8, 5), lambda m, b: m(b) if next(steps) % 2 else m[0](b))

def now_and_then():
    steps = iter(range(99))
    return own(two(), torch.randn(8, 5), lambda m, b: m[0](b) if next(steps) % 16 else m(b))

def micro_batches(batch_size=4):
    batch = [(torch.randn(batch_size, 5), torch.ones(batch_size)) for _ in range(3)]
    return own(two(), batch, lambda m, b: sum(m(x) for x, _ in b))

def pops():
    return own(two(), {"x": torch.randn(8, 5)}, lambda m, b: m(b.pop("x")))

def pops_deep_inside():
    batches = [({"x": torch.randn(8, 5)}, ["a"] * 8)] * 2
    return own(two(), batches, lambda m, b: m(b[0].pop("x")) * len(b[1].pop()), loads=True)

def writes():
    def output(model, batch):
        assert batch.add_(1).max() == 1
        return model(batch)
    return own(two(), torch.zeros(8, 5), output)

def step_that_pops():
    native = own_step()
    step = lambda model, optimizer, batch: native["step"](model, optimizer, batch.pop("x"))
    return {**native, "batch": {"x": native["batch"]}, "step": step}

def lightning_schedule():
    model = two()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    schedule = {"scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 9), "interval": "step"}
    both = {"optimizer": optimizer, "lr_scheduler": schedule}
    return own(model, torch.randn(8, 5), optimizer=both)

def stated():
    batches = [{"words": torch.randn(2, n, 5)} for n in (1, 2, 3, 4, 5)]
    return own(
        two(), batches, lambda m, b: m(b["words"]), loads=True, samples=6,
        tokens=lambda b: torch.tensor(b["words"].shape[1]),
        flops=lambda b: 1e3 * b["words"].shape[1],
    )

def packed():
    sequences = [torch.randn(n, 5) for n in (2, 9, 4)]
    batch = nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False), torch.zeros(3)
    return own(nn.GRU(5, 6), batch, lambda m, b: m(b[0])[1])

def language_model(layer=None, flips=False):
    model = nn.Sequential(nn.Embedding(9, 6), layer or nn.LSTM(6, 6))
    words = torch.randint(9, (30, 4))
    return own(model, (words, words), lambda m, b: m(b[0].T if flips else b[0])[0])

def transformer():
    return language_model(nn.TransformerEncoderLayer(6, 2, 8))

def transposed_by_the_model():
    return language_model(flips=True)

def nested():
    batch = torch.nested.nested_tensor([torch.randn(n, 5) for n in (2, 9, 4)])
    return own(two(), batch, lambda m, b: m(b.to_padded_tensor(0)))

class Moves:
    def __init__(self):
        self.x, self.device = torch.randn(8, 5), None
    def to(self, device):
        self.device = device

def moves_itself():
    return own(two(), [Moves()], lambda m, b: m(b.x.to(b.device.type)), loads=True)

def token_budget():
    class Shuffled:
        def __iter__(self):
            for rows in random.SystemRandom().sample(range(2, 42), 40):
                yield torch.randn(rows, 5)
    return own(two(), Shuffled(), loads=True)

def wrapped_loader():
    loader = DataLoader(torch.randn(64, 5), 8, num_workers=1, prefetch_factor=5)
    def forever():
        while True:
            yield from loader
    return own(two(), map(lambda batch: batch, forever()), loads=True)
"""
# Two products in the first layer, whose input needs no gradient, and three in the second.
ROW = 2 * (2 * 5 * 7 + 3 * 7 * 3)
FLOPS = {
    **dict.fromkeys(
        ("dense", "scripted", "recomputed", "reentrant", "multiplying_optimizer", "own_step"),
        3 * 8 * ROW,
    ),
    **dict.fromkeys(
        ("pops", "pops_deep_inside", "writes", "step_that_pops", "lightning_schedule"), 3 * 8 * ROW
    ),
    "grouped": 3 * 2 * 2 * (2 * 16 * 8 * 9 + 3 * 16 * 8 * 4),
    "attention": 3 * 2 * 6 * (2 * 10 * 8 * 8 + 3 * 2 * 10 * 10 * 8),
    # The first state needs no gradient either.
    "lstm": 3 * 2 * 4 * 24 * (2 * 30 * 5 + (3 * 30 - 1) * 6),
    "short_last": (8 + 3 + 8) * ROW,
    "lengths": 2 * (3 + 4 + 5) * ROW,
    "stated": 12_000,
}
UNCOUNTED = {
    "bilinear": "_trilinear",
    "sparse": "sparse",
    "alternating": "from step to step",
    "now_and_then": "from step to step",
}
# The batch size, and whether it is doubted.
SAMPLES = {
    "packed": (3, False),
    "language_model": (4, True),
    "transformer": (4, True),
    "transposed_by_the_model": (30, False),
    "nested": (3, False),
    "sparse": (8, False),
    "moves_itself": (8, False),
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    file = tmp_path_factory.mktemp("models") / "models.py"
    file.write_text(MODELS)
    others = ("token_budget", "wrapped_loader", "micro_batches")
    return measure_all(file, "torch", {*FLOPS, *UNCOUNTED, *SAMPLES, *others})


def test_flops_are_those_of_the_forward_and_backward_products(found):
    assert {name: found[name].flops for name in FLOPS} == FLOPS
    for name, reason in UNCOUNTED.items():
        assert reason in found[name].flops


def test_samples_are_counted_and_doubted_where_the_batch_alone_cannot_tell(found):
    for name, (size, is_doubted) in SAMPLES.items():
        each = found[name]
        assert (each.batch_size, each.window.samples) == (size, 3 * size), name
        assert any(f"as {size} samples" in text for text in each.warnings) == is_doubted, name
    assert (found["stated"].window.samples, found["stated"].window.tokens) == (18, 12)


def test_micro_batches_are_added_up(found):
    micro = found["micro_batches"]
    assert (micro.batch_size, micro.window.samples, micro.flops) == (4, 36, 36 * ROW)
    assert "counted as 12 samples" in str(micro.warnings)


def test_batches_that_vary_have_one_case_and_one_set_of_shapes(found):
    assert (found["token_budget"].batch_size, found["token_budget"].shapes) == (41, ((None, 5),))
    assert (found["short_last"].batch_size, found["short_last"].shapes) == (8, ((8, 5),))
    assert found["lengths"].shapes == ((2, None, 5),)


def test_a_loaders_queue_is_found_inside_a_generator(found):
    assert (found["wrapped_loader"].prefetched, found["short_last"].prefetched) == (5, 0)


def test_the_flops_of_all_replicas_give_a_share_of_the_peak():
    Path("models.py").write_text(MODELS)
    options = {"steps": 3, "warmup": 1, "repeats": 1, "device": "cpu", "threads": 1}
    (result,) = trainmark.run("models.py:dense", devices=2, **options)
    assert sum(window.flops for window in result.records[0].windows) == 2 * 3 * 8 * ROW
    assert (result.samples, result.workload.flops_per_sample) == (48, ROW)
    assert result.peak_share == result.flops_per_second / result.peak_flops_per_second


@pytest.mark.slow
def test_a_slow_start_of_each_epoch_is_warned_of_although_none_was_timed():
    source = """
import time
def slow_start():
    rows = torch.randn(800, 5)
    loader = DataLoader(rows, 8, num_workers=1, worker_init_fn=lambda _: time.sleep(2))
    return own(two(), loader, loads=True)
"""
    Path("models.py").write_text(MODELS + source)
    (result,) = trainmark.run("models.py:slow_start", steps=3, warmup=1, repeats=1, device="cpu")
    assert "to start an epoch of 100 steps, and no timed step" in str(result.warnings)
    assert "decoded beforehand" in str(result.warnings)
