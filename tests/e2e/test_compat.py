"""The old tools' commands, in their own frameworks and under their launchers."""

import json
import re
from pathlib import Path

import pytest

import trainmark
from support.commands import cli, figure
from support.datasets import write_idx
from support.hosts import CONFINED, require

BRIEF = ["compat", "--steps=2", "--warmup=0"]


@pytest.mark.hosts
@pytest.mark.parametrize("mode", ["fit", pytest.param("loop", marks=pytest.mark.slow)])
def test_two_local_workers_start_without_ssh_and_without_the_right_to_low_ports(mode):
    require("unshare", "ip", "setpriv", root=True)
    unprivileged = (
        [*CONFINED, "setpriv", "--bounding-set=-net_bind_service"] if mode == "fit" else CONFINED
    )
    flags = [f"--train_mode={mode}", "--workers=localhost:122,localhost:123", "--w_type=worker"]
    flags += ["--w_index=0", "--distribution_strategy=MultiWorker", "--batch_size=4"]
    finished = cli(*BRIEF, "--ssh=false", "tensorflow-benchmark", *flags, prefix=unprivileged)
    (result,) = trainmark.load()
    assert (result.case.nodes, result.samples) == (2, 8)
    assert figure(r"^total images/sec: (\S+)", finished.stdout) == pytest.approx(
        result.throughput.value, abs=0.01
    )
    assert ("port 122 cannot be bound" in finished.stderr) == (mode == "fit")


@pytest.mark.hosts
@pytest.mark.usefixtures("numpy_backend")
def test_nvidia_under_mpiexec_prints_once():
    require("mpiexec", "unshare", root=True)
    mpiexec = [*CONFINED, "mpiexec", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    flags = ["--mode=training_benchmark", "--batch_size=2", "--synthetic_data_size=32", "--cpu"]
    finished = cli(*BRIEF, "--framework=numpy", "--lr=1e-5", "nvidia", *flags, prefix=mpiexec)
    assert finished.stdout.count("train_throughput") == 1
    assert "Num GPUs 2" in finished.stdout


@pytest.mark.slow
def test_nvidia_perf_writes_its_four_lines_on_a_cpu():
    Path("training_benchmark.txt").write_text("older")
    # At 32 px the last BatchNorms would see two values each, and the gradients reach 1e9.
    small = ["--device=cpu", "--image-size=64", "--lr=1e-6", "--loss-scale=1"]
    finished = cli(*BRIEF, *small, "nvidia-perf", "2", "2")
    assert finished.stdout == Path("training_benchmark.txt").read_text()
    assert Path("training_benchmark.previous.txt").read_text() == "older"
    rates = r"^BS=2,(\w+),XLA=([01]) train_throughput : [\d.]+ images/s$"
    assert re.findall(rates, finished.stdout, re.M) == [
        (precision, xla) for precision in ("amp", "fp32") for xla in "01"
    ], finished.stderr


@pytest.mark.usefixtures("numpy_backend")
def test_nvidia_trains_on_tfrecords_and_ends_with_its_summary():
    write_idx("digits", shape=(32, 32))
    assert cli("data", "pack", "digits", "shards", "--shards=2").returncode == 0
    flags = [
        "--arch=resnext101-32x4d",
        "--mode=training_benchmark",
        "--batch_size=2",
        "--data_dir=shards",
    ]
    flags += [
        "--warmup_steps=1",
        "--num_iter=3",
        "--iter_unit=batch",
        "--display_every=2",
        "--results_dir=out",
    ]
    finished = cli("compat", "--framework=numpy", "--device=cpu", "--lr=1e-5", "nvidia", *flags)
    (result,) = trainmark.load()
    assert (result.samples, result.workload.data_format) == (4, "tfrecord")
    assert re.fullmatch(
        rf"DLL \S+ \S+ - \(\) train_throughput : {result.throughput.value} images/s",
        finished.stdout.splitlines()[-1],
    )
    logged = [
        json.loads(line.removeprefix("DLLL "))
        for line in Path("out/log.json").read_text().splitlines()
    ]
    assert [each.get("step") for each in logged] == [None, "PARAMETER", [0, 2], []]
    assert logged[-1]["data"] == {"train_throughput": result.throughput.value}
