"""What `doctor` finds out from stub drivers."""

import json
import sys

import pytest

from support.commands import cli
from support.stub_drivers import CRASHES, HANGS, Gpu, build_nvidia
from trainmark.sensors import nvidia_driver


@pytest.mark.parametrize(
    ("options", "cards", "fault"),
    [
        ({}, 2, None),
        ({"libraries": ["cuda"]}, 2, None),
        ({"libraries": ["nvml"]}, 2, "libcuda.so.1 is not found"),
        ({"errors": {"cuInit": 802}}, 2, "start nvidia-fabricmanager"),
        ({"errors": {"cuInit": 803, "nvmlInitWithFlags": 18}}, 0, "differ in version"),
        ({"errors": {"cuInit": CRASHES}}, 0, "crashed"),
        ({"errors": {"cuInit": HANGS}}, 0, "no answer"),
    ],
)
def test_the_driver_is_asked_in_a_process_that_may_fail(monkeypatch, options, cards, fault):
    variables = build_nvidia(".", Gpu(), Gpu(), cuda=12080, **options)
    for name, value in (variables | {"CUDA_VISIBLE_DEVICES": ""}).items():
        monkeypatch.setenv(name, value)
    # This process's loader has read its path already.
    monkeypatch.setattr(nvidia_driver, "_can_load", lambda library: True)
    found = nvidia_driver.ask(0.2 if fault == "no answer" else 60)
    assert found.cards == ["NVIDIA H100 80GB HBM3"] * cards
    assert fault in found.fault if fault else (found.fault, found.capability) == (None, 90)
    assert found.cuda == (12080 if found.answers else None)


@pytest.mark.slow
def test_the_command_notices_a_card_that_the_real_cpu_builds_cannot_use():
    variables = build_nvidia(".", Gpu(), version="570.86.15", cuda=12080)
    found = json.loads(cli("doctor", "--json", **variables).stdout)
    assert found["gpu_driver"] and found["sensors"]["NVML"]
    said = "\n".join(found["advice"])
    commands = ["whl/cu126", "tensorflow[and-cuda]", "jax[cuda12]", "stable/cu126"]
    assert [each for each in commands if each not in said] == []
    assert [each["build"] for each in found["frameworks"]] == ["CPU"] * 4
    printed = cli("doctor", "--framework=jax", **variables).stdout
    assert "1 x NVIDIA H100 80GB HBM3, driver 570.86.15, up to CUDA 12.8" in printed
    assert f'{sys.executable} -m pip install --upgrade "jax[cuda12]"' in printed
