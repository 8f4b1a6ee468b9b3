"""`verify` catches a fault that is planted in a real framework."""

import pytest

import trainmark
from support.commands import cli_json, sabotaged_python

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
