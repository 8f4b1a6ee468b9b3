"""A run that was stopped, or that shared its core, says so."""

import os
import subprocess
import sys

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY, cli, cli_json
from support.faults import disturbances, faulty_python

pytestmark = pytest.mark.usefixtures("numpy_backend")

FLAGS = ["lenet", "--framework=numpy", "--device=cpu", "--batch-size=8", "--threads=1"]


@pytest.mark.parametrize(
    ("whole_tree", "rank", "options"),
    [(False, 1, {"devices": 2}), (True, 0, {"warmup": 0})],
)
def test_a_pause_in_the_only_timed_step_is_flagged_and_kept(whole_tree, rank, options):
    options = BRIEFLY | {"steps": 1, "threads": 1} | options
    python = faulty_python(disturbances.pause_once, 2 + options["warmup"], 0.8, whole_tree, rank)
    (result,) = trainmark.run("lenet", framework="numpy", python={"numpy": python}, **options)
    (window,) = trainmark.load()[0].records[0].windows
    assert 0.5 < window.stalled_seconds < window.seconds
    assert result.throughput.value == pytest.approx(window.samples / window.seconds)
    assert any(warning.startswith("stalled: ") for warning in result.warnings)


def test_a_race_names_the_side_that_stalled_and_its_own_suspensions_are_no_stall():
    python = faulty_python(disturbances.pause_once, 4, 0.8)
    flags = ["--steps=4", "--warmup=1", "--budget=1", "--b", f"--python numpy={python}"]
    _, (result,) = cli_json("ab", *FLAGS, *flags)
    stalls = [note for note in result["notes"] if "stalled" in note]
    assert [note.partition(": stalled")[0] for note in stalls] == ["B: repeat 1"]


@pytest.mark.slow
def test_tune_runs_a_stalled_trial_again():
    python = faulty_python(disturbances.pause_after_warmup, 0.8)
    flags = ["--precision=fp32", "--compile=off", f"--python=numpy={python}"]
    finished = cli("tune", *FLAGS, *flags, "--budget=15")
    assert "a trial stalled" in finished.stderr
    assert "it is run again" in finished.stderr


def test_a_busy_process_on_the_same_core_is_noticed_in_half_a_second():
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    python = f"--python=numpy={faulty_python(disturbances.spin, 0.1)}"
    with subprocess.Popen([*pinned, sys.executable, "-c", "while True: pass"]) as rival:
        try:
            _, (result,) = cli_json("run", *FLAGS, *BRIEF_FLAGS, "--steps=5", python, prefix=pinned)
        finally:
            rival.kill()
    assert any("of 1 cores busy" in warning for warning in result["warnings"])
