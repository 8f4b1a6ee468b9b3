"""`trainmark tune`, with real workers."""

import pytest

from support.commands import cli_json
from support.faults import faulty_python, steps

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_model_that_cannot_train_is_a_failure():
    python = f"--python=numpy={faulty_python(steps.divide_by_zero)}"
    status, (found,) = cli_json("tune", "lenet", "--framework=numpy", python)
    assert (status, found["status"], found["command"]) == (1, "failed", None)
