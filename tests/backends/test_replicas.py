"""Several devices and parameter servers on one host."""

import gzip
import json
from pathlib import Path

import pytest

import trainmark
from support.commands import (
    BRIEFLY,
    FRAMEWORKS,
    ROOT,
)
from support.faults import faulty_python, workers

slow = pytest.mark.slow
# Two nodes, so that TensorFlow too has a process for each replica.
TWO_PROCESSES = {"hosts": "localhost,localhost"}
ASYNCHRONOUS = ["torch", "tensorflow", "paddle"]


@pytest.mark.parametrize(
    ("framework", "options"),
    [
        *((framework, {"devices": 2}) for framework in FRAMEWORKS),
        ("torch", {"devices": 2, "strategy": "ps", "servers": 2}),
        ("paddle", {"devices": 2, "strategy": "ps", "servers": 2}),
        pytest.param("tensorflow", {**TWO_PROCESSES, "mode": "fit"}, marks=slow),
        pytest.param("tensorflow", {"devices": 2, "mode": "fit"}, marks=slow),
        pytest.param("tensorflow", TWO_PROCESSES, marks=slow),
        pytest.param("tensorflow", {"devices": 2, "mode": "loop,fit", "compile": "on"}, marks=slow),
        pytest.param(
            "tensorflow", {**TWO_PROCESSES, "mode": "loop,fit", "compile": "on"}, marks=slow
        ),
        pytest.param("tensorflow", {"strategy": "ps-async", "servers": 2}, marks=slow),
    ],
    ids=str,
)
def test_synchronous_replicas_follow_the_reference(framework, options):
    rows = trainmark.verify(
        "lenet,resnet20", framework=framework, image_size=16, device="cpu", **options
    )
    assert [row.reason for row in rows] == [None] * len(rows)
    assert all(row.max_relative_error < 1e-6 for row in rows)


@slow
def test_the_mean_gradient_is_clipped_as_a_whole():
    rows = trainmark.verify(
        "lstm-ptb", devices=2, strategy="allreduce,ps", servers=2, classes=50, seq_len=5
    )
    assert [row.reason for row in rows] == [None] * 6


@pytest.mark.parametrize("framework", ASYNCHRONOUS)
def test_asynchronous_trainers_reduce_the_loss_with_every_update_applied(framework):
    (row,) = trainmark.verify("lenet", framework=framework, devices=2, strategy="ps-async")
    errors = {check.name: check.error for check in row.checks}
    assert row.passed
    assert errors["updates lost"] == 0
    assert errors["last loss over first"] < 0.9


@pytest.mark.parametrize(
    ("framework", "strategy"),
    [
        ("paddle", "allreduce"),
        ("paddle", "ps-async"),
        pytest.param("torch", "ps-async", marks=slow),
        pytest.param("tensorflow", "ps-async", marks=slow),
    ],
)
def test_the_rate_is_all_samples_over_the_window_of_the_slowest_rank(framework, strategy):
    python = {framework: faulty_python(workers.slow_by_rank, 0.5)}
    options = {"devices": 2, "strategy": strategy, "python": python}
    (result,) = trainmark.run("lenet", framework=framework, **options, **BRIEFLY)
    assert result.samples == 48
    assert result.throughput.value <= 48 / 1.5
    assert result.ranks[1].seconds >= 1.5
    if strategy == "ps-async" and framework != "tensorflow":
        assert result.ranks[0].seconds < result.ranks[1].seconds
        assert result.ranks[2].role == "server"


@pytest.mark.parametrize(
    "example",
    [
        "torch_mlp",
        *(pytest.param(f"{name}_mlp", marks=slow) for name in ("keras", "jax", "paddle")),
    ],
)
def test_native_models_run_on_two_devices_and_leave_a_trace(example):
    models = [f"{ROOT}/examples/{example}.py:{name}" for name in ("simple", "custom")]
    for result in trainmark.run(models, devices=2, profile=True, **BRIEFLY):
        assert (result.reason, result.samples) == (None, 48)
        traces = [f for f in Path("trainmark-results", result.profile).rglob("*") if f.is_file()]
        assert traces
        for trace in (each for each in traces if each.suffix == ".gz"):
            assert json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
