"""A rank that dies or freezes ends its case, and is named."""

import psutil
import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    is_alive,
)
from support.faults import faulty_python, in_paddle, workers

slow = pytest.mark.slow


def start_endless(background, framework, *flags):
    python = faulty_python(workers.touch_once_training, "training")
    command = background(
        *("run", "lenet", f"--framework={framework}", f"--python={framework}={python}"),
        *(*BRIEF_FLAGS, "--steps=10000000", "--hosts=localhost,localhost", *flags),
    )
    command.await_file("training")
    processes = [each for each in command.descendants() if "worker" in each.cmdline()]
    return command, sorted(processes, key=lambda each: each.pid)


def listening_addresses(processes):
    found = [each for worker in processes for each in worker.net_connections()]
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
    command, processes = start_endless(background, framework, f"--strategy={strategy}")
    if framework in ("torch", "jax"):
        assert listening_addresses(processes) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    processes[victim].kill()
    command.process.wait(10)
    status, (result,) = command.finish()
    assert (status, result["status"], result["throughput"]) == (1, "failed", None)
    assert f"{name} on localhost was killed by SIGKILL during" in result["reason"]
    assert not any(map(is_alive, processes))


@pytest.mark.slow
def test_a_frozen_server_is_named(background):
    command, processes = start_endless(background, "paddle", "--strategy=ps", "--timeout=15")
    processes[2].suspend()
    _, (result,) = command.finish()
    assert result["status"] == "timeout"
    assert result["reason"].startswith("server 0 (rank 2) on localhost made no progress for 15 s")
    assert not any(map(is_alive, processes))


@pytest.mark.parametrize(
    ("fault", "phase"),
    [
        ((in_paddle.freeze_before_joining, 1), "start-up"),
        pytest.param((workers.freeze_once_built, 1), "build", marks=slow),
        pytest.param((workers.freeze_after_steps, 1, 0), "the first step", marks=slow),
        pytest.param((workers.freeze_after_steps, 1, 1), "warm-up", marks=slow),
        pytest.param((workers.freeze_after_steps, 1, 2), "timing", marks=slow),
    ],
)
def test_a_frozen_rank_is_named_with_its_phase(fault, phase):
    options = {"devices": 2, "timeout": 12, "python": {"paddle": faulty_python(*fault)}}
    (result,) = trainmark.run("lenet", framework="paddle", **options, **BRIEFLY)
    assert (result.status, result.throughput) == ("timeout", None)
    assert result.reason.startswith(f"rank 1 on localhost made no progress for 12 s during {phase}")
