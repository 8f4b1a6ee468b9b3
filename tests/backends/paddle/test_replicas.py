"""A fault in Paddle's replicas or servers withholds the rate."""

import trainmark
from support.commands import (
    BRIEFLY,
)
from support.faults import faulty_python, in_paddle, workers


def test_a_server_that_drops_updates_gives_no_rate():
    python = {"paddle": faulty_python(workers.drop_all_but_rank_0s_updates)}
    options = {"devices": 2, "strategy": "ps-async", "python": python}
    (result,) = trainmark.run("lenet", framework="paddle", **options, **BRIEFLY)
    assert result.throughput is None
    assert "a server applied 5 of 10 updates" in result.reason


def test_replicas_that_exchange_nothing_give_no_rate():
    python = {"paddle": faulty_python(in_paddle.never_all_reduce)}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.throughput is None
    assert "did not train one model" in result.reason
