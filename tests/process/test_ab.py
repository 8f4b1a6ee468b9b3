import re
import shlex
from pathlib import Path

import pytest
import yaml

import trainmark
from support.commands import ROOT, cli, cli_json, on_rank, sabotaged_python
from support.datasets import write_idx
from trainmark.cli.app import read_flags

QUICK = ["--framework=paddle", "--device=cpu", "--batch-size=8", "--steps=4", "--warmup=1"]
SLOWED = """
import time
from trainmark.backends.paddle.trainer import PaddleTrainer
step = PaddleTrainer.step
PaddleTrainer.step = lambda self, batch: (time.sleep(0.4), step(self, batch))[1]
"""


@pytest.mark.slow
def test_a_far_slower_interpreter_is_called_slower_and_named():
    python = sabotaged_python(SLOWED)
    finished = cli(
        "ab", "lenet", *QUICK, "--threads=1", "--budget=600", "--b", f"--python paddle={python}"
    )
    assert finished.returncode == 1
    assert re.search(r"B is \d+% slower than A, 95% interval \d+-\d+%", finished.stdout)
    assert "have losses within 0.0e+00" in finished.stdout
    a, b = trainmark.load()
    assert (a.label, b.label) == ("A", "B")
    assert a.repeats == b.repeats >= 4


def test_real_data_alternates_whole_processes_and_the_budget_ends_the_race():
    write_idx("digits")
    flags = ["--data=digits", "--budget=1", "--threshold=0.001", "--a=--lr 0.001", "--b=--lr 0.002"]
    _, (result,) = cli_json("ab", "lenet", *QUICK, *flags)
    assert (result["observations"], result["loss_difference"]) == (2, None)
    assert result["differences"] == ["lr: 0.001 -> 0.002"]
    assert "whole processes took turns" in result["notes"][0]
    assert result["a"]["first_loss"] == result["b"]["first_loss"]


@pytest.mark.slow
def test_two_that_do_not_fit_together_take_turns_as_whole_processes():
    one_at_a_time = """
    import socket
    from trainmark.worker.job import Job
    built = Job.built
    def alone(self, *arguments):
        self.memory = socket.socket(socket.AF_UNIX)
        try:
            self.memory.bind(f"\\0{__import__('os').getcwd()[-90:]}")
        except OSError:
            raise MemoryError from None
        return built(self, *arguments)
    Job.built = alone
    """
    python = f"--python=paddle={sabotaged_python(one_at_a_time)}"
    _, (result,) = cli_json("ab", "lenet", *QUICK, python, "--budget=1")
    assert "both do not fit in memory" in result["notes"][0]


def test_a_side_that_fails_fails_the_gate_with_its_reason():
    python = sabotaged_python(on_rank(0, "self._steps > 2 and 1 / 0"))
    status, (result,) = cli_json("ab", "lenet", *QUICK, "--b", f"--python paddle={python}")
    assert (status, result["verdict"], result["ratio"]) == (1, "missing", None)
    assert result["reason"].startswith("B is failed: ZeroDivisionError")


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("--precision fp32,bf16", "must pair off"),
        ("--bach-size 3", "--bach-size"),
        ("--label 'open", "No closing quotation"),
        ("--results other", "holds for both sides"),
    ],
)
def test_a_bad_side_is_refused_before_any_work(side, message):
    finished = cli("ab", "lenet", *QUICK, "--b", side)
    assert finished.returncode == 2
    assert message in finished.stderr
    assert not Path("trainmark-results").exists()


def test_the_example_workflow_and_its_suite_are_sound():
    workflow = yaml.safe_load((ROOT / "examples/nightly.yml").read_text())
    scripts = [step.get("run", "") for step in workflow["jobs"]["race"]["steps"]]
    (race,) = [script for script in scripts if "trainmark ab" in script]
    words = shlex.split(race.replace("\\\n", " ").partition("|")[0])
    (suite,) = read_flags(words[1:])["models"]
    assert len(trainmark.run(ROOT / suite, dry_run=True)) > 1
