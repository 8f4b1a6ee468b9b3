import pytest

import trainmark
from support.commands import FRAMEWORKS, ROOT, cli, cli_json, sabotaged_python
from trainmark.models.catalog import MODELS

QUICK_MODELS = ["lenet", "alexnet-cifar", "resnet20", "lstm-ptb", "lstm-imdb"]


def assert_all_pass(rows, count):
    assert [(row.model, row.framework, row.reason) for row in rows if not row.passed] == []
    assert len(rows) == count
    assert all(0 < row.max_relative_error <= 1e-6 for row in rows)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_frameworks_do_the_same_work(framework):
    assert_all_pass(trainmark.verify(QUICK_MODELS, framework=framework), len(QUICK_MODELS))


def test_the_large_models_layers_agree_at_a_small_size():
    small = [f"{ROOT}/tests/support/small_models.py:{name}" for name in ("vision", "language")]
    assert_all_pass(trainmark.verify(small), 8)


@pytest.mark.slow
def test_the_translator_agrees_with_a_small_vocabulary():
    assert_all_pass(trainmark.verify("seq2seq", classes=50), 4)


def test_the_other_layout_does_the_same_work():
    models = ["lenet", f"{ROOT}/tests/support/small_models.py:vision"]
    assert_all_pass(trainmark.verify(models, framework="torch", layout="channels-first"), 2)
    assert_all_pass(trainmark.verify(models, framework="paddle", layout="channels-last"), 2)


@pytest.mark.slow
@pytest.mark.parametrize("model", [name for name in MODELS if name not in QUICK_MODELS])
def test_the_large_models_too(model):
    assert_all_pass(trainmark.verify(model), 4)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.slow
def test_the_other_optimizers_agree_and_so_does_fit(optimizer):
    assert_all_pass(trainmark.verify("lenet", optimizer=optimizer, mode="loop,fit"), 5)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"compile": "on"}, {"no_tuning": True}], ids=str)
def test_compiled_and_untuned_steps_do_the_same_work(options):
    assert_all_pass(trainmark.verify("resnet20,lstm-imdb", mode="loop,fit", **options), 10)


SAME_PADDING = """
from trainmark.backends.tensorflow import network
network._pads_evenly = lambda layer: True
"""
KERAS_EPSILON = """
import functools, paddle
norm = paddle.nn.BatchNorm2D
paddle.nn.BatchNorm2D = lambda channels, momentum, epsilon, **_: norm(channels, momentum, 1e-3)
"""
WRONG_MOMENTUM = KERAS_EPSILON.replace("momentum, 1e-3", "0.99, epsilon")
FROZEN_LAYER = """
from trainmark.backends.torch.network import Network
load = Network.load
def freeze(self, weights):
    load(self, weights)
    list(self.parameters())[1].requires_grad_(False)
Network.load = freeze
"""
FROZEN_IN_FLOAT32 = FROZEN_LAYER.replace("(False)", "(next(self.parameters()).itemsize == 8)")
SKIPPED_FLOAT32_UPDATE = """
import paddle
step = paddle.optimizer.Adam.step
paddle.optimizer.Adam.step = lambda self: paddle.get_default_dtype() == "float32" or step(self)
"""
KERAS_ADAM = """
from trainmark.backends.tensorflow.optimizers import FusedAdam
del FusedAdam.update_step
"""


@pytest.mark.parametrize(
    ("model", "framework", "fault", "caught_by"),
    [
        ("resnet20", "tensorflow", SAME_PADDING, "float64 losses"),
        ("resnet20", "paddle", KERAS_EPSILON, "float64 losses"),
        ("resnet20", "paddle", WRONG_MOMENTUM, "float64 running means"),
        ("resnet20", "torch", FROZEN_LAYER, "float64 weights"),
        ("resnet20", "torch", FROZEN_IN_FLOAT32, "float32 frozen tensors"),
        ("lenet", "paddle", SKIPPED_FLOAT32_UPDATE, "float32 update"),
        ("lenet", "tensorflow", KERAS_ADAM, "float64 weights"),
    ],
    ids=["padding", "epsilon", "momentum", "frozen", "frozen32", "skipped32", "adam"],
)
def test_a_planted_fault_is_caught(model, framework, fault, caught_by):
    (row,) = trainmark.verify(
        model, framework=framework, python={framework: sabotaged_python(fault)}
    )
    assert not row.passed
    assert caught_by in row.reason


def test_only_the_faulty_framework_fails_and_the_command_exits_1():
    python = sabotaged_python(SKIPPED_FLOAT32_UPDATE)
    status, rows = cli_json(
        "verify", "lenet", "--framework=jax,paddle", f"--python=paddle={python}"
    )
    assert status == 1
    assert [(row["model"], row["framework"], row["passed"]) for row in rows] == [
        ("lenet", "jax", True),
        ("lenet", "paddle", False),
    ]
    assert all(row["max_relative_error"] < 1e-6 for row in rows)


def test_a_worker_that_dies_fails_its_rows():
    python = sabotaged_python("raise SystemExit('broken')")
    finished = cli("verify", "lenet,fcn5", "--framework=jax", f"--python=jax={python}")
    assert finished.returncode == 1
    assert finished.stdout.count("FAILED") == finished.stdout.count("broken") == 2
