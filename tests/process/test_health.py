import json
import re
from dataclasses import replace

import pytest

import trainmark
from support.commands import cli, sabotaged_python
from trainmark.results.health import Baseline, DeviceHealth, LinkHealth, find_problems
from trainmark.schema.readings import GpuReading

# Every step lasts as long as it is told to, so that the machine's noise decides nothing.
PACED = """
import time
from trainmark.backends.paddle.trainer import PaddleTrainer
step = PaddleTrainer.step
def paced(self, batch):
    end = time.perf_counter() + {}[self.setup.device_id]
    loss = step(self, batch)
    time.sleep(max(0, end - time.perf_counter()))
    return loss
PaddleTrainer.step = paced
"""
QUICK = ["lenet", "--device=cpu", "--batch-size=2", "--threads=1", "--repeats=1", "--json"]


def health(paces, *flags):
    python = f"--python=paddle={sabotaged_python(PACED.format(paces))}"
    finished = cli("health", *QUICK, "--framework=paddle", python, *flags)
    return finished.returncode, json.loads(finished.stdout)


def test_a_slowed_replica_is_named_and_none_when_none_was():
    status, sound = health([0.15, 0.15], "--devices=2", "--results=sound")
    assert (status, sound["problems"]) == (0, [])
    (link,) = sound["links"]
    assert link["transport"] == "DataParallel on gloo, by TCP on lo"
    assert 1e6 < link["bytes_per_second"] < 1e12
    assert len(trainmark.load("sound")) == 5

    status, sick = health([0.2, 0.3], "--baseline=sound")
    found = [
        (each["kind"], each["device"]) for each in sick["problems"] if each["device"] is not None
    ]
    assert (status, found) == (1, [("shortfall", 0), ("outlier", 1)])
    # A third by the paces. Sleeps overrun, so the exact figure is tested on given rates below.
    outlier = r"device 1 on localhost is (\d+)% slower than the others, alone"
    assert 20 <= int(re.search(outlier, str(sick["problems"]))[1]) <= 45


def test_a_missing_gpu_fails():
    finished = cli("health", *QUICK, "--framework=paddle", "--device=gpu", CUDA_VISIBLE_DEVICES="")
    (problem,) = json.loads(finished.stdout)["problems"]
    assert (finished.returncode, problem["kind"]) == (1, "missing")


@pytest.mark.slow
@pytest.mark.hosts
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_bandwidth_is_measured_within_and_between_hosts(hosts, framework):
    flags = [*hosts.flags, "--devices=2", f"--framework={framework}"]
    links = json.loads(cli("health", *QUICK, *flags, prefix=hosts.on("alpha")).stdout)["links"]
    assert [(link["hosts"], link["failure"]) for link in links] == [
        (names, None) for names in (["alpha"], ["beta"], ["alpha", "beta"])
    ]
    assert links[2]["transport"].endswith("TCP on cable")


def devices(*rates, **fields):
    return [
        DeviceHealth(host="a", device=number, alone=(100, 100), together=each, **fields)
        for number, each in enumerate(rates)
    ]


def test_an_outlier_must_be_slow_in_every_repeat_and_comes_with_its_state():
    hot = GpuReading(
        id="GPU-c", card="c", core_mhz=700, peak_celsius=91, throttled_by=("hardware thermal",)
    )
    assert not find_problems(devices((100, 100), (100, 100), (70, 99), gpu=hot), [], 0.1, None)
    assert not find_problems(devices((100, 100), (100, 100), (70, 70)), [], 0.1, None)
    (problem,) = find_problems(devices((100, 100), (100, 100), (70, 70), gpu=hot), [], 0.1, None)
    assert problem.message == (
        "device 2 on a is 30% slower than the others, together "
        "(GPU-c, 700 MHz, 91 C, throttled by hardware thermal)"
    )


def test_fading_in_a_soak_and_a_narrow_link_are_shortfalls():
    (fading,) = find_problems(devices((100, 100), endurance=(0.8,)), [], 0.1, None)
    assert "lost 20% of its rate" in fading.message
    link = LinkHealth(hosts=("a", "b"), ranks=2, bytes_per_second=1e9)
    base = Baseline(alone=100, together=100, devices=1, within=None, between=1e10)
    assert [each.kind for each in find_problems([], [link], 0.1, base)] == ["shortfall"]
    assert not find_problems([], [replace(link, bytes_per_second=9e9)], 0.1, base)
