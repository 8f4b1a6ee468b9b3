"""A case that goes wrong gets a status and no rate; nothing is lost, and nothing is left behind."""

import importlib.metadata
import os
import signal
from pathlib import Path

import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    cli_json,
    is_alive,
    quick_in,
    sabotaged_python,
    wait_until,
)
from trainmark.results.store import Store

# Makes one case of a sweep endless, with a child process of its own.
ENDLESS_AT_BATCH_9 = """
import subprocess, time
from trainmark.worker.job import Job
train = Job.train
def endless(self, steps):
    if self._case.batch_size == 9:
        subprocess.Popen(["sleep", "600"])
        print("training for ever", flush=True)
        while True:
            train(self, 1)
    return train(self, steps)
Job.train = endless
"""


def start_endless_second_case(background, *flags):
    command = background(
        *("run", "lenet", "--framework=paddle", *BRIEF_FLAGS, "--batch-size=9,10", *flags),
        f"--python=paddle={sabotaged_python(ENDLESS_AT_BATCH_9)}",
    )
    logs = Path("trainmark-results/logs")
    wait_until(lambda: any("for ever" in log.read_text() for log in logs.glob("*")))
    return command


def run_sabotaged(code, framework="paddle", **options):
    python = {framework: sabotaged_python(code)}
    (result,) = trainmark.run("lenet", framework=framework, python=python, **BRIEFLY | options)
    return result


def test_a_gpu_that_is_not_there_fails_in_every_framework():
    status, results = cli_json("run", "lenet", "--device=gpu", CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert [(result["status"], result["throughput"]) for result in results] == [
        ("failed", None)
    ] * 4
    assert all("finds no GPU" in result["reason"] for result in results)


def test_a_huge_learning_rate_diverges_in_every_framework():
    status, results = cli_json("run", "alexnet-cifar", *BRIEF_FLAGS, "--lr=1e30", "--repeats=2")
    assert status == 1
    assert [(r["status"], r["throughput"]) for r in results] == [("diverged", None)] * 4
    assert len(list(Path("trainmark-results").glob("*.json"))) == 4, "no retry"


@pytest.mark.slow
def test_an_enormous_loss_scale_skips_every_update_and_gives_no_rate():
    results = trainmark.run("lenet", precision="fp16", mode="loop,fit", loss_scale=1e30, **BRIEFLY)
    ran = [result for result in results if result.status != "unsupported"]
    assert [(result.status, result.throughput) for result in ran] == [("diverged", None)] * 4
    assert all("3 of 3 timed updates were skipped" in result.reason for result in ran)


@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_a_dynamic_scale_falls_until_updates_go_through(framework):
    too_high = "import trainmark.backends.setup as setup; setup.INITIAL_LOSS_SCALE = 2.0**24"
    result = run_sabotaged(
        too_high, framework, precision="fp16", warmup=20, steps=None, epochs=1, epoch_size=24
    )
    assert result.status == "ok"
    assert result.records[0].warmup[0].skipped_updates == 1
    assert result.loss.last < result.loss.first


@pytest.mark.parametrize("framework", quick_in("torch", "jax", "paddle"))
def test_a_frameworks_own_out_of_memory_error_is_oom_and_the_batch_is_not_shrunk(framework):
    allocate = {
        "torch": "import torch; torch.empty(2**45)",
        "tensorflow": "import tensorflow as tf; tf.ones(2**45)",
        "jax": "import jax; jax.numpy.ones((2**22, 2**23)).block_until_ready()",
        "paddle": "import paddle; paddle.ones([2**45])",
    }[framework]
    code = f"from trainmark.worker.job import Job\nJob.train = lambda *_: exec({allocate!r})"
    result = run_sabotaged(code, framework)
    assert (result.status, result.throughput, result.case.batch_size) == ("oom", None, 8)
    assert len(result.records) == 1


def test_a_batch_too_large_for_memory_costs_only_its_own_case():
    options = BRIEFLY | {"batch_size": [2_000_000_000, 8]}
    results = trainmark.run("lenet", framework="paddle", **options)
    assert [result.status for result in results] == ["oom", "ok"]


def test_another_error_is_not_called_out_of_memory():
    result = run_sabotaged("from trainmark.worker.job import Job; Job.train = lambda *_: 1 / 0")
    assert result.status == "failed"
    assert "ZeroDivisionError" in result.reason
    assert "Traceback" in Path("trainmark-results", result.records[0].log).read_text()


def test_paddles_scaler_keeps_the_flag_that_skips_are_counted_by():
    """Its scaler is disabled without a GPU, so this is as much as a CPU can check."""
    source = importlib.metadata.distribution("paddlepaddle").locate_file(
        "paddle/amp/grad_scaler.py"
    )
    assert "self._cache_found_inf = " in source.read_text()


def test_weights_that_never_move_give_no_rate():
    result = run_sabotaged("import paddle; paddle.optimizer.Adam.step = lambda self: None")
    assert (result.status, result.throughput) == ("failed", None)
    assert "never moved" in result.reason


def test_a_precision_that_the_framework_ignores_is_unsupported():
    ignore = "import contextlib, torch; torch.autocast = lambda *_: contextlib.nullcontext()"
    result = run_sabotaged(ignore, "torch", precision="bf16")
    assert result.status == "unsupported"
    assert "computed in float32" in result.reason


def test_float32_that_is_silently_narrowed_gives_no_rate():
    narrow = """
    import torch
    conv2d = torch.nn.functional.conv2d
    torch.nn.functional.conv2d = lambda x, *rest: conv2d(x.half().float(), *rest)
    """
    result = run_sabotaged(narrow, "torch")
    assert result.status == "failed"
    assert "conv ran with fewer bits" in result.reason


def test_a_compiler_that_is_switched_off_gives_no_rate(monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_JIT", "1")
    (result,) = trainmark.run("lenet", framework="jax", **BRIEFLY)
    assert result.status == "failed"
    assert "compiled nothing" in result.reason


def test_a_silent_fall_back_to_the_cpu_gives_no_rate():
    pretend = """
    import dataclasses
    from trainmark.backends.paddle.runtime import PaddleRuntime as Runtime
    configure = Runtime.configure
    Runtime.gpus = lambda self: ("a card",)
    Runtime.configure = lambda self, setup, waiting: configure(
        self, dataclasses.replace(setup, device="cpu"), waiting
    )
    """
    result = run_sabotaged(pretend, device="gpu")
    assert result.status == "failed"
    assert "asked for the gpu, but it trained on the cpu" in result.reason


@pytest.mark.parametrize(
    ("method", "phase"), [("__init__", "build"), ("train", "the first step"), ("finish", "timing")]
)
def test_a_frozen_worker_times_out_naming_its_phase(method, phase):
    freeze = f"""
    import os, signal
    from trainmark.worker.job import Job
    Job.{method} = lambda *_: os.kill(os.getpid(), signal.SIGSTOP)
    """
    result = run_sabotaged(freeze, timeout=8)
    assert (result.status, result.throughput) == ("timeout", None)
    assert f"no progress for 8 s during {phase}" in result.reason


def test_a_worker_that_hangs_on_exit_keeps_its_result():
    assert run_sabotaged("import os, time; os._exit = lambda _: time.sleep(600)").status == "ok"


@pytest.mark.parametrize("role", ["worker", "agent"])
def test_killing_the_second_of_three_cases_costs_only_that_one(background, role):
    command = start_endless_second_case(background)
    worker = command.find("worker")
    command.find(role).kill()
    status, results = command.finish()
    assert status == 1
    assert [result["status"] for result in results] == ["ok", "failed", "ok"]
    assert ("SIGKILL" if role == "worker" else "lost the agent") in results[1]["reason"]
    assert results[1]["throughput"] is None
    assert not is_alive(worker)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_finished_and_leaves_no_process(background, number):
    command = start_endless_second_case(background, "--repeats=2")
    descendants = command.descendants()
    assert len(descendants) >= 3
    os.killpg(command.process.pid, number)
    status, results = command.finish()
    assert status == 130
    assert [result["status"] for result in results] == ["ok", "interrupted", "interrupted"]
    assert "only 1 of 2 repeats finished" in results[0]["warnings"]
    assert cli_json("show") == (0, results)
    wait_until(lambda: not any(map(is_alive, descendants)), 10)


def test_killing_the_controller_keeps_what_finished_and_leaves_no_process(background):
    command = start_endless_second_case(background)
    descendants = command.descendants()
    command.find("worker").suspend()
    command.process.kill()
    wait_until(lambda: not any(map(is_alive, descendants)), 10)
    assert [result.status for result in trainmark.load()] == ["ok"]


def test_a_disk_that_fills_up_still_gives_the_results(monkeypatch):
    def full_disk(_store, _record):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Store, "save", full_disk)
    with pytest.warns(UserWarning, match="No space left"):
        (result,) = trainmark.run("lenet", framework="paddle", **BRIEFLY)
    assert result.status == "ok"
