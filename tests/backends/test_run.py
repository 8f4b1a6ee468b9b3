"""Measuring, in the real frameworks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY, FRAMEWORKS, cli, cli_json, quick_in
from support.datasets import fashion_mnist, write_cifar, write_idx


def test_a_sweep_gives_the_documented_json_and_stores_the_same():
    finished = cli("run", "lenet", *BRIEF_FLAGS, "--repeats=2", "--label=first", "--json")
    assert finished.returncode == 0
    document = json.loads(finished.stdout)
    results = document["results"]
    assert document["format"] == 1
    assert [result["case"]["framework"] for result in results] == FRAMEWORKS
    for result in results:
        case, speed, settings = result["case"], result["throughput"], result["settings"]
        assert (result["status"], result["reason"], result["accuracy"]) == ("ok", None, None)
        assert (result["parameters"], result["samples"]) == (33_580, 2 * 3 * 8)
        assert (case["device"], case["batch_size"], case["data"]) == ("cpu", 8, "synthetic")
        assert case["compile"] == ("on" if case["framework"] == "jax" else "off")
        assert 0 < speed["low"] < speed["value"] < speed["high"]
        assert speed["unit"] == "samples/s"
        assert result["loss"]["last"] == pytest.approx(results[0]["loss"]["last"], rel=2e-3)
        assert result["loss"]["last"] < result["loss"]["first"]
        assert settings["true_fp32_matmul"]
        assert settings["true_fp32_conv"]
        assert settings["threads"] == case["threads"]
        assert "MALLOC_TRIM_THRESHOLD_" in result["environment"]["variables"]
    assert results[0]["settings"]["channels_last"]
    assert results[0]["settings"]["flushes_denormals"]
    assert results[1]["settings"]["onednn"]

    assert cli_json("show") == (0, results)
    assert cli_json("show", "--label=other") == (0, [])
    loaded = trainmark.load("trainmark-results")
    assert json.loads(json.dumps([result.to_dict() for result in loaded])) == results
    records = sorted((r for result in loaded for r in result.records), key=lambda r: r.created)
    assert [record.case.framework for record in records] == FRAMEWORKS * 2, "interleaved"

    assert all(line.startswith(("[", "Saved")) for line in finished.stderr.split("\n") if line)
    assert "\x1b" not in finished.stderr
    assert "oneDNN" in Path("trainmark-results", records[1].log).read_text()


def test_no_tuning_gives_the_defaults_and_threads_follow_the_affinity():
    core = str(min(os.sched_getaffinity(0)))
    status, results = cli_json(
        "run", "lenet", *BRIEF_FLAGS, "--no-tuning", prefix=["taskset", "-c", core]
    )
    assert status == 0
    for result in results:
        assert result["case"]["threads"] == result["settings"]["threads"] == 1
        assert not {"MALLOC_TOP_PAD_", "TF_ENABLE_ONEDNN_OPTS", "MKL_DEBUG_CPU_TYPE"} & set(
            result["environment"]["variables"]
        )
    torch_settings = results[0]["settings"]
    for lever in ("channels_last", "fused_optimizer", "flushes_denormals"):
        assert torch_settings[lever] is False


def test_tuning_never_overrides_the_users_variables(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    monkeypatch.setenv("MALLOC_TOP_PAD_", "4096")
    (result,) = trainmark.run("resnet20", framework="tensorflow", threads=1, **BRIEFLY)
    assert (result.settings["onednn"], result.settings["threads"]) == (False, 1)
    assert result.environment.variables["MALLOC_TOP_PAD_"] == "4096"


def test_precisions_are_real_or_unsupported():
    status, results = cli_json(
        "run",
        "resnet20",
        "--device=cpu",
        "--precision=tf32,bf16,fp16",
        "--batch-size=2",
        "--warmup=4",
        "--steps=3",
        "--repeats=1",
    )
    assert status == 0
    first_losses = []
    for result in results:
        framework, precision = result["case"]["framework"], result["case"]["precision"]
        if precision == "tf32" or framework == "paddle":
            assert (result["status"], result["throughput"]) == ("unsupported", None)
            assert precision in result["reason"]
        else:
            expected = {"bf16": "bfloat16", "fp16": "float16"}[precision]
            assert (result["status"], result["settings"]["compute_dtype"]) == ("ok", expected)
            first_losses.append(result["loss"]["first"])
    assert first_losses == pytest.approx([first_losses[0]] * 6, rel=0.05)


def test_a_sweep_in_which_nothing_can_run_exits_1():
    status, (result,) = cli_json("run", "lenet", "--framework=torch", "--mode=fit")
    assert (status, result["status"]) == (1, "unsupported")


def test_each_compiler_is_read_back_and_keeps_the_losses():
    results = trainmark.run("lenet", compile="on", mode="loop,fit", **BRIEFLY)
    ran = [result for result in results if result.status == "ok"]
    compilers = [result.settings["compiler"] for result in ran]
    assert compilers == ["inductor", "xla", "xla", "xla", "to_static"]
    for result in ran:
        (record,) = result.records
        assert result.loss.last == pytest.approx(ran[0].loss.last, rel=2e-3)
        assert record.warmup[0].compilations > 0
        assert not any(window.compilations for window in record.windows)


@pytest.mark.parametrize(
    ("framework", "mode"), [*((name, "loop") for name in FRAMEWORKS), ("tensorflow", "fit")]
)
def test_epochs_count_only_what_was_trained_on_and_undo_the_warm_up(framework, mode):
    write_idx("set", train=100, test=37, gzipped=True)
    options = {"data": "set", "epochs": 4, "batch_size": 32, "repeats": 1, "warmup": 2}
    (result,) = trainmark.run("lenet", framework=framework, mode=mode, **options)
    (record,) = result.records
    assert result.samples == 4 * 96
    assert result.accuracy == 1.0
    assert result.workload.classes == 4
    assert len(result.loss.epochs) == 4
    assert result.loss.epochs[-1] < result.loss.epochs[0]
    assert record.windows[0].first_loss == pytest.approx(result.loss.first, rel=1e-5)
    # Warm-up was the first epoch's three steps. Stale optimizer moments would make them differ.
    warm_up_loss = sum(window.mean_loss * window.steps for window in record.warmup) / 3
    assert result.loss.epochs[0] == pytest.approx(warm_up_loss, rel=1e-4)


@pytest.mark.slow
def test_batch_norm_models_are_tested_alike_on_cifar():
    write_cifar("cifar", "binary", per_batch=16)
    results = trainmark.run("resnet20", data="cifar", epochs=1, warmup=0, batch_size=16, repeats=1)
    assert [result.samples for result in results] == [80] * 4
    for result in results:
        assert result.loss.epochs == pytest.approx(results[0].loss.epochs, rel=0.02)
        assert result.accuracy == pytest.approx(results[0].accuracy, abs=2 / 16)


@pytest.mark.parametrize("framework", quick_in("torch"))
def test_lenet_learns_fashion_mnist_in_one_epoch(framework):
    status, (result,) = cli_json(
        *("run", "lenet", "--data", fashion_mnist(), "--framework", framework),
        *("--epochs=1", "--batch-size=128", "--repeats=1"),
    )
    assert (status, result["samples"]) == (0, 59_904)
    assert result["accuracy"] >= 0.82


def test_resume_runs_only_what_is_missing(monkeypatch):
    options = {**BRIEFLY, "framework": "paddle", "resume": True}
    (first,) = trainmark.run("lenet", **options)
    (second,) = trainmark.run("lenet", **options | {"repeats": 2})
    assert [record.id for record in second.records[:-1]] == [first.records[0].id]
    assert (second.repeats, second.samples) == (2, 48)
    assert trainmark.run("lenet", **options | {"repeats": 2}) == [second]

    monkeypatch.setenv("MALLOC_TOP_PAD_", "4096")
    (elsewhere,) = trainmark.run("lenet", **options)
    assert elsewhere.records[0].series != first.records[0].series


def test_the_controller_imports_no_framework():
    script = (
        "import sys, trainmark\n"
        f"assert trainmark.run('lenet', framework='paddle', **{BRIEFLY})[0].status == 'ok'\n"
        f"print(sorted(set(sys.modules) & {{'keras', *{FRAMEWORKS}}}))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
