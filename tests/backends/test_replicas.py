"""Several devices and parameter servers on one host."""

import gzip
import json
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    FRAMEWORKS,
    ROOT,
    cli,
    cli_json,
    is_alive,
    on_rank,
    sabotaged_python,
)
from trainmark.data.dataset import synthetic_dataset
from trainmark.data.feeds import Batch
from trainmark.data.synthetic import synthetic_batches
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.reference.training import ReferenceTrainer
from trainmark.models.weights import initial_weights

slow = pytest.mark.slow
# Two nodes, so that TensorFlow too has a process for each replica.
TWO_PROCESSES = {"hosts": "localhost,localhost"}
ASYNCHRONOUS = ["torch", "tensorflow", "paddle"]


def test_the_references_two_replicas_are_one_device_with_the_whole_batch():
    network = MODELS["lenet"].build((28, 28, 1), 10)
    dataset = synthetic_dataset((28, 28, 1), 10, 100)
    halves = [next(synthetic_batches(dataset, 4, 0, [1], replica)) for replica in range(2)]
    whole = Batch(*map(np.concatenate, zip(*halves, strict=True)))
    ends = []
    for batches in (halves, [whole]):
        trainer = ReferenceTrainer(network, OPTIMIZERS["adam"], initial_weights(network, 0), 1)
        for _ in range(3):
            trainer.step(batches, 0)
        ends.append(trainer.weights)
    for name, values in ends[0].items():
        np.testing.assert_allclose(values, ends[1][name], rtol=1e-9, atol=1e-11)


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


def test_verify_fails_when_gradients_are_summed_and_not_averaged():
    code = "import jax; jax.lax.pmean = jax.lax.psum"
    (row,) = trainmark.verify(
        "lenet", framework="jax", devices=2, optimizer="sgd", python={"jax": sabotaged_python(code)}
    )
    assert "float64 weights: off by" in row.reason


@pytest.mark.parametrize("framework", ASYNCHRONOUS)
def test_asynchronous_trainers_reduce_the_loss_with_every_update_applied(framework):
    (row,) = trainmark.verify("lenet", framework=framework, devices=2, strategy="ps-async")
    errors = {check.name: check.error for check in row.checks}
    assert row.passed
    assert errors["updates lost"] == 0
    assert errors["last loss over first"] < 0.9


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
    from trainmark.backends.paddle.trainer import PaddleTrainer
    PaddleTrainer._replicated = lambda self, model, loss, may_skip_weights: loss
    """
    python = {"paddle": sabotaged_python(alone)}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.throughput is None
    assert "did not train one model" in result.reason


def test_a_fixed_global_batch_trains_alike_on_one_device_and_two():
    flags = ["--framework=paddle", "--devices=1,2", "--global-batch-size=16", "--device=cpu"]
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
    slowed = """
    import time
    from trainmark.backends.base import Trainer
    train = Trainer.train
    def slowly(self, steps):
        time.sleep(0.5 * steps * self.setup.context.rank)
        train(self, steps)
    Trainer.train = slowly
    """
    options = {"devices": 2, "strategy": strategy, "python": {framework: sabotaged_python(slowed)}}
    (result,) = trainmark.run("lenet", framework=framework, **options, **BRIEFLY)
    assert result.samples == 48
    assert result.throughput.value <= 48 / 1.5
    assert result.ranks[1].seconds >= 1.5
    if strategy == "ps-async" and framework != "tensorflow":
        assert result.ranks[0].seconds < result.ranks[1].seconds
        assert result.ranks[2].role == "server"


def test_unsupported_cells_are_refused_before_anything_starts():
    status, results = cli_json("run", "lenet", "--framework=jax,tensorflow", "--strategy=ps")
    assert status == 1
    assert [result["status"] for result in results] == ["unsupported"] * 2
    assert not list(Path("trainmark-results/logs").iterdir())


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


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_a_proxy_sees_no_traffic(framework):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        names = ["http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        variables = dict.fromkeys(names, url) | {"no_proxy": "", "NO_PROXY": ""}
        flags = [f"--framework={framework}", "--hosts=localhost,localhost", "--timeout=100"]
        assert cli_json("run", "lenet", *flags, *BRIEF_FLAGS, **variables)[0] == 0
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_two_runs_at_once_share_a_range_of_ports_of_which_the_first_is_taken(background):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        first = taken.getsockname()[1]
        flags = ["--framework=paddle", "--devices=2", f"--ports={first}-{first + 20}"]
        commands = [background("run", "lenet", *flags, *BRIEF_FLAGS) for _ in range(2)]
        assert [command.finish()[0] for command in commands] == [0, 0]


def test_a_port_that_is_lost_before_its_use_is_replaced():
    steal = """
    import pathlib, socket
    from trainmark.worker.main import Worker
    reserve = Worker._reserve
    def robbed(self, order):
        reserved = reserve(self, order)
        if not pathlib.Path("stolen").exists():
            pathlib.Path("stolen").touch()
            self.thief = socket.create_server(("127.0.0.1", reserved.ports[0]))
        return reserved
    Worker._reserve = robbed
    """
    python = {"paddle": sabotaged_python(steal)}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.reason is None
    assert Path("stolen").exists()


def start_endless(background, framework, *flags):
    python = sabotaged_python(on_rank(0, "self._steps and open('training', 'w').close()"))
    command = background(
        *("run", "lenet", f"--framework={framework}", f"--python={framework}={python}"),
        *(*BRIEF_FLAGS, "--steps=10000000", "--hosts=localhost,localhost", *flags),
    )
    command.await_file("training")
    workers = [each for each in command.descendants() if "worker" in each.cmdline()]
    return command, sorted(workers, key=lambda each: each.pid)


def listening_addresses(workers):
    found = [each for worker in workers for each in worker.net_connections()]
    return {each.laddr.ip for each in found if each.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize(
    ("framework", "strategy", "victim", "name"),
    [
        ("torch", "ps", 2, "server 0 (rank 2)"),
        ("jax", "allreduce", 1, "rank 1"),
        ("tensorflow", "ps-async", 1, "rank 1"),
        pytest.param("torch", "allreduce", 1, "rank 1", marks=slow),
        pytest.param("tensorflow", "allreduce", 0, "rank 0", marks=slow),
        pytest.param("paddle", "allreduce", 1, "rank 1", marks=slow),
        pytest.param("paddle", "ps", 2, "server 0 (rank 2)", marks=slow),
    ],
)
def test_a_death_ends_the_case_and_is_named(background, framework, strategy, victim, name):
    command, workers = start_endless(background, framework, f"--strategy={strategy}")
    if framework in ("torch", "jax"):
        assert listening_addresses(workers) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    workers[victim].kill()
    command.process.wait(10)
    status, (result,) = command.finish()
    assert (status, result["status"], result["throughput"]) == (1, "failed", None)
    assert f"{name} on localhost was killed by SIGKILL during" in result["reason"]
    assert not any(map(is_alive, workers))


@pytest.mark.slow
def test_a_frozen_server_is_named(background):
    command, workers = start_endless(background, "paddle", "--strategy=ps", "--timeout=15")
    workers[2].suspend()
    _, (result,) = command.finish()
    assert result["status"] == "timeout"
    assert result["reason"].startswith("server 0 (rank 2) on localhost made no progress for 15 s")
    assert not any(map(is_alive, workers))


NEVER_JOINS = """
import os, signal
from trainmark.backends.paddle.runtime import PaddleRuntime
join = PaddleRuntime.join
def absent(self, context, *rest):
    if context.rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    join(self, context, *rest)
PaddleRuntime.join = absent
"""
FREEZE = "os.kill(os.getpid(), signal.SIGSTOP)"


@pytest.mark.parametrize(
    ("code", "phase"),
    [
        (NEVER_JOINS, "start-up"),
        pytest.param(on_rank(1, FREEZE, "built"), "build", marks=slow),
        pytest.param(on_rank(1, FREEZE), "the first step", marks=slow),
        pytest.param(on_rank(1, f"self._steps and {FREEZE}"), "warm-up", marks=slow),
        pytest.param(on_rank(1, f"self._steps > 1 and {FREEZE}"), "timing", marks=slow),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_frozen_rank_is_named_with_its_phase(code, phase):
    options = {"devices": 2, "timeout": 12, "python": {"paddle": sabotaged_python(code)}}
    (result,) = trainmark.run("lenet", framework="paddle", **options, **BRIEFLY)
    assert (result.status, result.throughput) == ("timeout", None)
    assert result.reason.startswith(f"rank 1 on localhost made no progress for 12 s during {phase}")
