"""A rank that dies or freezes ends its case, and is named."""

import psutil
import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    is_alive,
    on_rank,
    sabotaged_python,
)

slow = pytest.mark.slow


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
