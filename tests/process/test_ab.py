import re

import pytest

import trainmark
from support.commands import cli, cli_json
from support.datasets import write_idx
from support.faults import faulty_python, steps, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")

QUICK = ["--framework=numpy", "--device=cpu", "--batch-size=8", "--steps=4", "--warmup=1"]


def test_a_far_slower_interpreter_is_called_slower_and_named():
    python = faulty_python(steps.slow, 0.15)
    finished = cli(
        "ab", "lenet", *QUICK, "--threads=1", "--budget=600", "--b", f"--python numpy={python}"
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


def test_two_that_do_not_fit_together_take_turns_as_whole_processes():
    python = f"--python=numpy={faulty_python(workers.fit_one_at_a_time)}"
    _, (result,) = cli_json("ab", "lenet", *QUICK, python, "--budget=1")
    assert "both do not fit in memory" in result["notes"][0]


def test_a_side_that_fails_fails_the_gate_with_its_reason():
    python = faulty_python(steps.divide_by_zero, 3)
    status, (result,) = cli_json("ab", "lenet", *QUICK, "--b", f"--python numpy={python}")
    assert (status, result["verdict"], result["ratio"]) == (1, "missing", None)
    assert result["reason"].startswith("B is failed: ZeroDivisionError")


def test_each_side_times_its_own_steps():
    _, (result,) = cli_json("ab", "lenet", *QUICK, "--b=--steps 10", "--budget=1")
    assert "the sides differ in --steps" in result["notes"][0]
    timed = [
        {sum(window.steps for window in record.windows) for record in side.records}
        for side in trainmark.load()
    ]
    assert timed == [{4}, {10}]
