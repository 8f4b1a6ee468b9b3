"""What goes wrong inside a real framework gets a status and no rate."""

from pathlib import Path

import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    cli_json,
    quick_in,
)
from support.faults import faulty_python, in_jax, in_paddle, in_tensorflow, in_torch, workers

FAULTS = {"torch": in_torch, "tensorflow": in_tensorflow, "jax": in_jax, "paddle": in_paddle}


def run_faulty(framework, fault, *arguments, **options):
    python = {framework: faulty_python(fault, *arguments)}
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
    options = {"precision": "fp16", "warmup": 20, "steps": None, "epochs": 1, "epoch_size": 24}
    result = run_faulty(framework, workers.start_loss_scale_at, 2.0**24, **options)
    assert result.status == "ok"
    assert result.records[0].warmup[0].skipped_updates == 1
    assert result.loss.last < result.loss.first


@pytest.mark.parametrize("framework", quick_in("torch", "jax", "paddle"))
def test_a_frameworks_own_out_of_memory_error_is_oom_and_the_batch_is_not_shrunk(framework):
    result = run_faulty(framework, FAULTS[framework].allocate_too_much)
    assert (result.status, result.throughput, result.case.batch_size) == ("oom", None, 8)
    assert len(result.records) == 1


def test_paddles_scaler_keeps_the_flag_that_skips_are_counted_by():
    overflowing, sound = (
        run_faulty("paddle", in_paddle.scale_float32_losses, scale) for scale in (3e38, 128.0)
    )
    assert (overflowing.status, sound.status) == ("diverged", "ok")
    assert "3 of 3 timed updates were skipped" in overflowing.reason
    assert {window.skipped_updates for window in sound.records[0].windows} == {0}


def test_a_precision_that_the_framework_ignores_is_unsupported():
    result = run_faulty("torch", in_torch.ignore_autocast, precision="bf16")
    assert result.status == "unsupported"
    assert "computed in float32" in result.reason


def test_float32_that_is_silently_narrowed_gives_no_rate():
    result = run_faulty("torch", in_torch.narrow_convolutions)
    assert result.status == "failed"
    assert "conv ran with fewer bits" in result.reason


def test_a_compiler_that_is_switched_off_gives_no_rate(monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_JIT", "1")
    (result,) = trainmark.run("lenet", framework="jax", **BRIEFLY)
    assert result.status == "failed"
    assert "compiled nothing" in result.reason


def test_a_silent_fall_back_to_the_cpu_gives_no_rate():
    result = run_faulty("paddle", in_paddle.fall_back_to_the_cpu, device="gpu")
    assert result.status == "failed"
    assert "asked for the gpu, but it trained on the cpu" in result.reason
