"""Unchanged PyTorch scripts, under the libraries and launchers that people use."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import trainmark
from support.commands import ROOT

SCRIPTS = ROOT / "tests/support/scripts"
TORCHRUN = [Path(sys.executable).with_name("torchrun"), "--standalone", "--local-addr=127.0.0.1"]
RANKS = [*TORCHRUN, "--nproc-per-node=2", SCRIPTS / "torch_ranks.py"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def two_epochs(*command):
    """The second and the third, of 4 steps each."""
    (result,) = trainmark.run(command=list(map(str, command)), warmup=3, steps=8, repeats=1)
    return result


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("library", [slow("trainer"), "lora", "lightning", "accelerate"])
def test_a_library_s_samples_are_those_of_its_epochs(library):
    result = two_epochs(sys.executable, SCRIPTS / "torch_libraries.py", library)
    assert (result.reason, result.samples, result.throughput.unit) == (None, 100, "samples/s")
    assert (result.case.framework, result.case.global_batch_size) == ("torch", 16)
    assert result.evaluation_seconds > 0 and result.checkpoint_seconds > 0
    tokens = [window.tokens for window in result.records[0].windows]
    assert sum(filter(None, tokens)) == (1000 if library in ("trainer", "lora") else 0)


@pytest.mark.parametrize(
    "command", [RANKS, slow([sys.executable, RANKS[-1], "spawn"])], ids=["torchrun", "spawn"]
)
def test_each_rank_is_counted_once_and_none_is_left(command):
    result = two_epochs(*command)
    assert (result.reason, result.samples, result.case.devices) == (None, 200, 2)
    assert [rank.samples for rank in result.ranks] == [100, 100]
    assert result.checkpoint_seconds >= 0.6
    (record,) = result.records
    assert max(rank.seconds for rank in record.ranks) <= sum(w.seconds for w in record.windows)
    assert not any(map(psutil.pid_exists, map(int, Path("pids").read_text().split())))


@pytest.mark.slow
def test_a_rank_s_crash_shows_its_own_error_and_not_the_launcher_s():
    result = two_epochs(*RANKS, "crash")
    assert result.status == "failed"
    assert "ValueError: rank 1 gives up" in result.reason


@pytest.mark.parametrize("part", [slow("model"), slow("broken"), "step"])
def test_the_compiler_makes_the_same_graphs_under_the_hooks(part):
    command = [sys.executable, SCRIPTS / "torch_compiled.py", part]
    alone, result = subprocess.check_output(command, text=True), two_epochs(*command)
    assert (result.reason, result.samples, result.case.compile) == (None, 200, "on")
    assert alone in Path("trainmark-results", result.records[0].log).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("aside", "warning"),
    [
        ("model.eval(); test(model); model.train()", "If they are rollouts"),
        ("step % 4 or test(average)", "If they are evaluation"),
    ],
)
def test_passes_that_may_or_may_not_be_evaluation_get_a_warning(aside, warning):
    Path("train.py").write_text(
        "import time, torch\n"
        "model, average = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1).eval()\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.01)\n"
        "def test(module):\n"
        "    with torch.no_grad(), module.register_forward_hook(lambda *_: time.sleep(0.05)):\n"
        "        module(torch.randn(1, 2))\n"
        "for step in range(100):\n"
        f"    {aside}\n"
        "    model(torch.randn(4, 2)).sum().backward()\n"
        "    optimizer.step()\n"
    )
    warnings = two_epochs(sys.executable, "train.py").warnings
    assert [warning in each for each in warnings if "If they are" in each] == [True]


@pytest.mark.slow
def test_weights_that_became_nan_give_no_rate():
    Path("train.py").write_text(
        "import torch\n"
        "model = torch.nn.Linear(2, 1)\n"
        "optimizer = torch.optim.SGD(model.parameters(), 1e30)\n"
        "while True:\n"
        "    model(torch.randn(4, 2)).square().sum().backward()\n"
        "    optimizer.step()\n"
    )
    assert two_epochs(sys.executable, "train.py").status == "diverged"
