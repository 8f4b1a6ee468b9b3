"""What several ranks add up to."""

import pytest

import trainmark
from support.commands import (
    BRIEFLY,
    cli,
)
from support.faults import faulty_python, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_server_that_drops_updates_gives_no_rate():
    python = {"numpy": faulty_python(workers.drop_all_but_rank_0s_updates)}
    options = {"devices": 2, "strategy": "ps-async", "python": python}
    (result,) = trainmark.run("lenet", framework="numpy", **options, **BRIEFLY)
    assert result.throughput is None
    assert "a server applied 5 of 10 updates" in result.reason


def test_a_fixed_global_batch_trains_alike_on_one_device_and_two():
    flags = ["--framework=numpy", "--devices=1,2", "--global-batch-size=16", "--device=cpu"]
    finished = cli("run", "lenet", *flags, "--steps=3", "--warmup=1", "--repeats=1")
    one, two = trainmark.load()
    assert (two.case.batch_size, two.case.global_batch_size, two.samples) == (8, 16, 48)
    assert one.case.threads == two.case.threads
    assert two.loss.last == pytest.approx(one.loss.last, rel=1e-3)
    gain = two.throughput.value / one.throughput.value
    assert two.scaling_efficiency.value == pytest.approx(gain / 2)
    assert [(rank.samples, rank.replicas) for rank in two.ranks] == [(24, 1)] * 2
    assert "Strong scaling" in finished.stdout
    assert "2 x 8 = 16" in finished.stdout
