"""The peak is measured in the worker, after the training."""

import signal

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY
from support.faults import faulty_python, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_crash_in_the_product_costs_only_the_share():
    python = {"numpy": faulty_python(workers.abort_in_the_product)}
    (result,) = trainmark.run("lenet", framework="numpy", python=python, **BRIEFLY)
    assert (result.status, result.peak_share) == ("ok", None)
    assert "SIGABRT during the matrix product" in result.peak_reason


@pytest.mark.parametrize(
    "cases",
    [pytest.param([], marks=pytest.mark.slow), ["--batch-size=4"]],
    ids=["alone", "in turns"],
)
def test_ctrl_c_in_the_product_keeps_every_repeat_that_has_made_its_steps(background, cases):
    python = f"--python=numpy={faulty_python(workers.hang_in_the_product, 'hanging')}"
    command = background("run", "lenet", "--framework=numpy", python, *BRIEF_FLAGS, *cases)
    command.await_file("hanging")
    command.process.send_signal(signal.SIGINT)
    assert command.finish()[0] == 130
    stored = [(each.status, each.samples, each.peak_share) for each in trainmark.load()]
    assert stored == [("ok", 24, None), ("ok", 12, None)][: 1 + len(cases)]
