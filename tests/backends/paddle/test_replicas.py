"""A fault in Paddle's replicas or servers withholds the rate."""

import trainmark
from support.commands import (
    BRIEFLY,
    sabotaged_python,
)


def test_a_server_that_drops_updates_gives_no_rate():
    drop = """
    from trainmark.backends.shard import Shard
    push = Shard.push
    Shard.push = lambda self, who, gradient: self.pull()[0] if who else push(self, who, gradient)
    """
    options = {"devices": 2, "strategy": "ps-async", "python": {"paddle": sabotaged_python(drop)}}
    (result,) = trainmark.run("lenet", framework="paddle", **options, **BRIEFLY)
    assert result.throughput is None
    assert "a server applied 5 of 10 updates" in result.reason


def test_replicas_that_exchange_nothing_give_no_rate():
    alone = """
    from trainmark.backends.paddle.all_reduce import AllReduce
    AllReduce.wrap_loss = lambda self, model, loss, may_skip_weights: loss
    """
    python = {"paddle": sabotaged_python(alone)}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.throughput is None
    assert "did not train one model" in result.reason
