"""`verify` catches a fault that is planted in a real framework."""

import pytest

import trainmark
from support.commands import cli_json
from support.faults import faulty_python, in_paddle, in_tensorflow, in_torch


@pytest.mark.parametrize(
    ("model", "framework", "fault", "caught_by"),
    [
        ("resnet20", "tensorflow", (in_tensorflow.always_pad_the_same,), "float64 losses"),
        ("resnet20", "paddle", (in_paddle.normalise_with, "epsilon", 1e-3), "float64 losses"),
        (
            "resnet20",
            "paddle",
            (in_paddle.normalise_with, "momentum", 0.99),
            "float64 running means",
        ),
        ("resnet20", "torch", (in_torch.freeze_a_tensor,), "float64 weights"),
        ("resnet20", "torch", (in_torch.freeze_a_tensor, True), "float32 frozen tensors"),
        ("lenet", "paddle", (in_paddle.skip_float32_updates,), "float32 update"),
        ("lenet", "tensorflow", (in_tensorflow.use_keras_adam,), "float64 weights"),
    ],
    ids=["padding", "epsilon", "momentum", "frozen", "frozen32", "skipped32", "adam"],
)
def test_a_planted_fault_is_caught(model, framework, fault, caught_by):
    (row,) = trainmark.verify(model, framework=framework, python={framework: faulty_python(*fault)})
    assert not row.passed
    assert caught_by in row.reason


def test_only_the_faulty_framework_fails_and_the_command_exits_1():
    python = faulty_python(in_paddle.skip_float32_updates)
    status, rows = cli_json(
        "verify", "lenet", "--framework=jax,paddle", f"--python=paddle={python}"
    )
    assert status == 1
    assert [(row["model"], row["framework"], row["passed"]) for row in rows] == [
        ("lenet", "jax", True),
        ("lenet", "paddle", False),
    ]
    assert all(row["max_relative_error"] < 1e-6 for row in rows)
