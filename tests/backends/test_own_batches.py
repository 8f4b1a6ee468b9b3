"""A native model's batches keep their classes, and are counted as they are trained on."""

from pathlib import Path

import pytest

import trainmark
from support.commands import quick_in
from support.native_jobs import measure_all

HEADS = {
    "torch": """
import torch
new_model = lambda: torch.nn.Linear(5, 2)
loss = lambda model, x: model(x).square().mean()
ahead = lambda rows: torch.utils.data.DataLoader(rows, 4, num_workers=1, prefetch_factor=3)
recurrent = lambda: torch.nn.GRU(5, 2)
recurrent_loss = lambda model, x: model(x)[0].square().mean()
""",
    "tensorflow": """
import keras, tensorflow as tf
new_model = lambda: keras.Sequential([keras.Input((5,)), keras.layers.Dense(2)])
loss = lambda model, x: tf.reduce_mean(model(x) ** 2)
ahead = lambda rows: tf.data.Dataset.from_tensor_slices(rows).prefetch(4).batch(4).prefetch(2)
recurrent = lambda: keras.layers.GRU(2)
recurrent_loss = lambda model, x: loss(model, tf.transpose(x, (1, 0, 2)))
def ragged():
    rows = tf.ragged.constant([[1.0] * 5, [2.0], [3.0, 4.0]])
    return {"model": new_model(), "loader": [(rows, tf.sparse.eye(3), tf.constant(["a"] * 3))],
            "loss": lambda model, batch: loss(model, batch[0].to_tensor(shape=(None, 5)))}
""",
    "jax": """
import jax, queue
new_model = lambda: [jax.numpy.ones((5, 2))]
loss = lambda model, x: ((x @ model[0]) ** 2).mean()
def ahead(rows):
    ready = queue.Queue(3)
    while True:
        ready.put(rows[:4])
        yield ready.get()
recurrent = new_model
def recurrent_loss(model, x):
    cell = lambda state, row: (jax.numpy.tanh(0.1 * state + 0.1 * row @ model[0]), None)
    return jax.lax.scan(cell, jax.numpy.zeros((x.shape[1], 2)), x)[0].mean()
""",
    "paddle": """
import paddle
new_model = lambda: paddle.nn.Linear(5, 2)
loss = lambda model, x: model(x).square().mean()
ahead = lambda rows: paddle.io.DataLoader(list(rows), batch_size=4, prefetch_factor=3)
recurrent = lambda: paddle.nn.GRU(5, 2, time_major=True)
recurrent_loss = lambda model, x: model(x)[0].square().mean()
""",
}
MODELS = """
import collections, dataclasses, types
import numpy as np

rows = lambda count: np.ones((count, 5), "float32")
Named = collections.namedtuple("Named", "x y")

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: object
    y: object
    task: str = "a name"

class Encoding(collections.UserDict):
    x = property(lambda self: self["x"])

class Plain:
    def __init__(self, x, y):
        self.x, self.y = x, y

def of_class(kind, make=None):
    def own_loss(model, batch):
        assert isinstance(batch, kind) and not isinstance(batch.x, np.ndarray)
        return loss(model, batch.x)
    batches = [(make or kind)(x=rows(8), y=np.zeros(8, "int32")) for _ in range(9)]
    return {"model": new_model(), "loader": batches, "loss": own_loss}

named = lambda: of_class(Named)
frozen = lambda: of_class(Frozen)
encoding = lambda: of_class(Encoding)
plain = lambda: of_class(Plain)
namespace = lambda: of_class(types.SimpleNamespace)

def growing(rank=0):
    batches = (Plain(rows(count), np.full(count, rank + 1, "int32")) for count in range(1, 999))
    return {
        "model": new_model(), "loader": batches, "loss": lambda m, b: loss(m, b.x),
        "tokens": lambda b: b.y.sum(), "flops": lambda b: 100 * len(b.x),
    }

def pops():
    batch = {"inputs": {"x": rows(8)}}
    popping = lambda model, batch: loss(model, batch["inputs"].pop("x"))
    return {"model": new_model(), "batch": batch, "loss": popping}

prefetching = lambda: {"model": new_model(), "loader": ahead(rows(64)), "loss": loss}

def time_major():
    return {"model": recurrent(), "batch": np.ones((9, 4, 5), "float32"), "loss": recurrent_loss}
"""
CLASSES = ("named", "frozen", "encoding", "plain", "namespace")


@pytest.mark.parametrize(
    ("framework", "mode"),
    [
        *((name, "loop") for name in HEADS),
        pytest.param("tensorflow", "fit", marks=pytest.mark.slow),
    ],
)
def test_batches_keep_their_class_and_are_counted_when_they_are_trained_on(framework, mode):
    Path("models.py").write_text(HEADS[framework] + MODELS)
    own = ["ragged"] * (framework == "tensorflow")
    found = measure_all(
        "models.py",
        framework,
        (*CLASSES, "growing", "prefetching", "time_major", "pops", *own),
        mode=mode,
    )
    for name in CLASSES:
        each = found[name]
        assert (each.batch_size, each.window.samples, each.window.compilations) == (8, 24, 0), name
        assert each.shapes == ((8, 5), (8,))
    window = found["growing"].window
    assert (window.samples, window.tokens, window.flops) == (3 + 4 + 5, 12, 1200)
    assert found["pops"].window.samples == 24
    assert found["prefetching"].prefetched == 3
    assert found["time_major"].window.samples == 12
    assert all(found[name].window.samples == 9 for name in own)


@pytest.mark.parametrize("framework", quick_in())
def test_what_replicas_state_is_added_up(framework):
    Path("models.py").write_text(HEADS[framework] + MODELS)
    options = {"steps": 3, "warmup": 1, "repeats": 1, "device": "cpu", "threads": 1}
    (result,) = trainmark.run("models.py:growing", devices=2, **options)
    assert result.reason is None
    windows = result.records[0].windows
    sums = [sum(getattr(each, key) for each in windows) for key in ("samples", "tokens", "flops")]
    assert sums == [24, 12 + 2 * 12, 2400]


@pytest.mark.parametrize(
    ("choice", "status", "words"),
    [
        ("os.environ['KERAS_BACKEND'] = 'jax'", "unsupported", "Keras runs on jax"),
        pytest.param(
            "os.environ.setdefault('KERAS_BACKEND', 'jax')",
            "ok",
            "asks for KERAS_BACKEND=jax, but Keras ran on tensorflow",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_keras_on_another_backend_is_never_timed_as_tensorflow_in_silence(choice, status, words):
    Path("mine.py").write_text(
        f"import os\n{choice}\nimport keras, numpy\n"
        "net = lambda: {'model': keras.layers.Dense(2), 'batch': numpy.ones((8, 5), 'float32'),"
        " 'loss': lambda model, batch: keras.ops.mean(model(batch) ** 2)}"
    )
    (result,) = trainmark.run("mine.py:net", steps=3, warmup=1, repeats=1, device="cpu")
    assert result.status == status
    assert words in f"{result.reason} {result.warnings}"
