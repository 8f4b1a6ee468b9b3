"""Paddle's replicas and servers."""

import pytest

import trainmark
from support.commands import (
    BRIEFLY,
)
from support.faults import faulty_python
from support.faults.in_paddle import never_all_reduce


def test_replicas_that_exchange_nothing_give_no_rate():
    python = {"paddle": faulty_python(never_all_reduce)}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.throughput is None
    assert "did not train one model" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["allreduce", "ps"])
def test_the_transport_is_recorded(strategy):
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, strategy=strategy, **BRIEFLY)
    settings = result.to_dict()["settings"]
    assert (settings["collective_transport"], settings["convolution_dtype"]) == ("gloo", "float32")
