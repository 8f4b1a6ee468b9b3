"""benchmarks/on_a_gpu.py: its order, deadlines and summary, and its rehearsal."""

import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import psutil
import pytest

from support.commands import ROOT, is_alive
from support.records import CASE, record
from trainmark.schema.readings import GpuReading, HostReading
from trainmark.schema.record import Memory

BENCHMARKS = ROOT / "benchmarks"
STEPS = """
import os, subprocess, sys, time
from pathlib import Path
from types import SimpleNamespace
from gpu.machine import Machine
from gpu.outcomes import Outcome, Outcomes
from gpu.steps import Step, run_steps

def note(name):
    with open("ran", "a") as ran:
        print(name, file=ran)

def hangs(machine):
    note("hangs")
    if not Path("mended").exists():
        Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)
    yield Outcome("ok", "mended")

def raises(machine):
    note("raises")
    raise ValueError("a | b\\n<c>")

def passes(machine):
    note("passes")
    yield Outcome("ok", "12 images/s")

def late(machine):
    note("late")
    yield Outcome("ok", "at last")

if __name__ == "__main__":
    torch = SimpleNamespace(versions={"torch": "2"})
    steps = [
        Step("hangs", hangs, 30 if Path("mended").exists() else 8, 1),
        Step("raises", raises, 60, 1),
        Step("passes", passes, 60, 1),
        Step("in JAX", passes, 60, 1, ("jax",)),
        Step("late", late, 60, 500),
    ]
    end = time.monotonic() + float(sys.argv[1])
    machine = Machine("cpu", {"torch": torch}, {}, Path(), Path(), end)
    run_steps(steps, machine, Outcomes(Path(), "a card"), Path("log.txt"))
"""


@pytest.fixture
def gpu(monkeypatch):
    """Imports a module of the script's."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    # The races take over SIGTERM as they are imported.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda name: import_module(f"gpu.{name}")


def rows(folder="."):
    cells = [line.split("|")[1:-1] for line in Path(folder, "summary.md").read_text().splitlines()]
    return {name.strip(): (status.strip(), detail.strip()) for name, status, detail in cells[2:]}


def on_a_gpu(*arguments, **variables):
    command = [sys.executable, BENCHMARKS / "on_a_gpu.py", "--results=out", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def hiding(*packages):
    """Variables under which no process can import these."""
    Path("hidden").mkdir()
    code = f"import sys\nsys.modules.update(dict.fromkeys({packages}))\n"
    Path("hidden/sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(Path("hidden").absolute())}


def test_no_failure_stops_the_rest_and_a_rerun_goes_on():
    def run(seconds):
        Path("ran").write_text("")
        variables = os.environ | {"PYTHONPATH": str(BENCHMARKS)}
        subprocess.run([sys.executable, "steps.py", seconds], env=variables, check=True)
        return Path("ran").read_text().split()

    Path("steps.py").write_text(textwrap.dedent(STEPS))
    assert run("400") == ["hangs", "raises", "passes"]
    assert rows() == {
        "hangs": ("failed", "it passed its deadline of 8 s"),
        "raises": ("failed", "ValueError: a &#124; b &lt;c>"),
        "passes": ("ok", "12 images/s"),
        "in JAX": ("skipped", "it needs jax"),
        "late": ("skipped", "the time ran out first; run again to go on"),
    }
    child = int(Path("child").read_text())
    assert not (psutil.pid_exists(child) and is_alive(psutil.Process(child)))
    Path("mended").touch()
    assert run("900") == ["late", "hangs", "raises"]
    assert [status for status, _ in rows().values()] == ["ok", "failed", "ok", "skipped", "ok"]


def test_a_machine_with_nothing_to_measure_fails_and_a_rehearsal_never_counts_for_a_card():
    absent = hiding("torch", "tensorflow", "jax", "paddle", "plotly", "fastapi")
    assert on_a_gpu("--minutes=1", **absent).returncode == 1
    found = rows("out")
    assert (found["machine"][0], found["paddle"]) == ("failed", ("skipped", "not installed"))
    assert found["verify"] == ("skipped", "it needs a framework")
    assert "unknown step 'verfy'" in on_a_gpu("--minutes=1", "--only=verfy").stderr
    saved = '{"hardware": "2 cores", "steps": {"verify": {"status": "ok", "detail": ""}}}'
    Path("out/outcomes.json").write_text(saved)
    refused = on_a_gpu("--minutes=1", **absent)
    assert (refused.returncode, "holds outcomes from 2 cores" in refused.stderr) == (2, True)
    assert Path("out/outcomes.json").read_text() == saved


@pytest.mark.parametrize(
    ("ratios", "ending"),
    [
        ([1.10, 1.11, 1.12], "target 1.00x met"),
        ([0.99, 1.00, 1.00], "target 1.00x met"),
        ([0.90, 0.91, 0.92], "target 1.00x missed"),
        ([0.60, 1.20], "missed on average, but too noisy to count"),
        ([0.90], "missed, but with no interval"),
    ],
)
def test_a_race_says_whether_it_met_its_target(gpu, ratios, ending):
    assert gpu("races").verdict(ratios, 1.0).endswith(ending)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("305.2, 2048", "ok"),
        ("[N/A], 2048", "ok"),
        ("150, 2048", "failed"),
        ("300, 1500", "failed"),
    ],
)
def test_power_and_memory_are_held_to_nvidia_smi(gpu, monkeypatch, said, status):
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{said}'\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    card = GpuReading(id="a", card="a", joules=1200, peak_used_bytes=2**31)
    measured = record(
        4.0,
        case=replace(CASE, device="gpu"),
        sensors=(HostReading(host="h", seconds=4, gpus=(card,)),),
    )
    measured = replace(measured, memory=Memory(peak_resident_bytes=1, peak_device_bytes=2**30))
    witness = gpu("witness")
    assert witness.compare(measured, [witness.ask_nvidia_smi("0000:04:00.0")]).status == status


def test_the_gpu_tests_are_collected_without_what_the_other_tests_import():
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-q", "-p", "no:cacheprovider"]
    variables = os.environ | hiding("tensorflow", "paddle", "plotly", "fastapi", "playwright")
    done = subprocess.run(
        [*command, "--collect-only"], cwd=ROOT, env=variables, capture_output=True, text=True
    )
    assert (done.returncode, "tests/test_gpu.py::" in done.stdout) == (0, True), done.stdout


@pytest.mark.slow
def test_the_rehearsal_passes_on_a_machine_that_lacks_half_of_it():
    absent = hiding("tensorflow", "keras", "paddle", "plotly", "fastapi", "timm")
    done = on_a_gpu("--minutes=20", "--device=cpu", **absent)
    assert done.returncode == 0, done.stdout
    found = rows("out")
    assert found["tensorflow"] == ("skipped", "not installed")
    for step in ("verify", "resnet50 against timm", "gpt2 against Transformers"):
        assert found[step][0] == "ok"
    assert "raced the script in benchmarks/plain" in found["resnet50 against timm"][1]
    assert ", transformers (cache, eager) " in found["gpt2 against Transformers"][1]
