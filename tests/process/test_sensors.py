"""What a run records of a card, of its memory and of other work on its host."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest

import trainmark
from support.commands import BRIEFLY, ROOT
from support.faults import cards, faulty_python

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_the_search_for_kernels_is_kept_apart_from_trainings_peak():
    python = {"numpy": faulty_python(cards.claim_peaks, 9_000, 1_400)}
    trainmark.run("lenet", framework="numpy", python=python, **BRIEFLY)
    (stored,) = trainmark.load()
    assert (stored.peak_device_bytes, stored.to_dict()["startup_device_bytes"]) == (1_400, 9_000)


def test_a_real_run_is_sampled_with_its_gpu_and_warns_of_other_work(monkeypatch):
    tests = ROOT / "tests"
    Path("fakes").mkdir()
    shutil.copy(pynvml.__file__, "fakes/real_nvml.py")
    Path("fakes/pynvml.py").write_text(
        f"import sys, time, real_nvml\nsys.modules['pynvml'] = real_nvml\n"
        f"sys.path.append('{tests}')\n"
        "from support.sensors import Card, FakeNvml\nreal_nvml.nvmlInit = lambda: None\n"
        "sys.modules['pynvml'] = FakeNvml(time.perf_counter, Card('GPU-a'))"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("fakes").absolute()), prepend=os.pathsep)
    options = BRIEFLY | {
        "steps": None,
        "threads": 1,
        "python": {"numpy": faulty_python(cards.claim_nvidia, "a")},
    }
    hogs = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())
    ]
    try:
        (result,) = trainmark.run("lenet", framework="numpy", **options)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    (host,) = result.sensors
    assert host.gpus[0].joules == pytest.approx(100 * host.seconds, rel=0.1)
    assert host.seconds == pytest.approx(result.samples / result.throughput.value)
    assert host.peak_resident_bytes == pytest.approx(result.peak_resident_bytes, rel=0.3)
    assert any("other work kept" in warning for warning in result.warnings)
    assert (result.power.mean_watts is None) == bool(result.power.reason)
    assert trainmark.load()[0].sensors == result.sensors
