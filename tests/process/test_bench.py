"""benchmarks/bench.py with fake rows, each in a real process."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import ROOT

FAKE_ROWS = """
import os, signal, sys, time
from pathlib import Path
sys.path.insert(0, sys.argv.pop(1))
import bench
from runner.rows import Row
from targets import Figure, Target

def passes():
    with open("ran", "a") as ran:
        ran.write("x")
    return [Figure("memory", "MB", 1, target=Target(most=2))]

def waits():
    if not Path("cleaned").exists():
        try:
            print("waiting", flush=True)
            time.sleep(60)
        finally:
            Path("cleaned").touch()
    return []

bench.declared_rows = lambda *_: [
    Row("raises", "", lambda: 1 / 0),
    Row("dies", "", lambda: os.kill(os.getpid(), signal.SIGKILL)),
    Row("passes", "", passes),
    Row("waits", "", waits),
]
sys.exit(bench.main())
"""
BENCH = [sys.executable, "-c", FAKE_ROWS, ROOT / "benchmarks", "--results=saved"]


def bench(*arguments):
    return subprocess.run([*BENCH, *arguments], capture_output=True, text=True)


def test_a_row_that_crashes_is_recorded_and_the_others_go_on():
    finished = bench("raises", "dies", "passes")
    assert finished.returncode == 1
    assert "failed: ZeroDivisionError" in finished.stdout
    assert "failed: its process ended with status -9" in finished.stdout
    assert "2 failed, 1 met" in finished.stdout
    assert bench("--summary").stdout == f"Not run yet: waits.\n\n{finished.stdout}"


def test_a_summary_names_the_rows_that_other_code_measured():
    bench("passes")
    (saved,) = Path("saved").rglob("*.json")
    saved.write_text(saved.read_text().replace('"code": "', '"code": "older'))
    assert "other code, or on another machine: passes." in bench("passes", "--summary").stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_cleans_up_and_resumes(ending):
    with subprocess.Popen([*BENCH, "passes", "waits"], stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "waiting\n"
        first.send_signal(ending)
    assert first.returncode == 130
    assert Path("cleaned").exists()
    assert bench("passes", "waits", "--resume").returncode == 0
    assert Path("ran").read_text() == "x"
