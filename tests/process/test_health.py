import json
import re

import pytest

import trainmark
from support.commands import cli
from support.faults import faulty_python, steps
from support.released import lost_fields

pytestmark = pytest.mark.usefixtures("numpy_backend")

QUICK = ["lenet", "--device=cpu", "--batch-size=2", "--threads=1", "--repeats=1", "--json"]


def health(paces, *flags):
    python = f"--python=numpy={faulty_python(steps.paced, paces)}"
    finished = cli("health", *QUICK, "--framework=numpy", python, *flags)
    return finished.returncode, json.loads(finished.stdout)


def test_a_slowed_replica_is_named_and_none_when_none_was():
    status, sound = health([0.15, 0.15], "--devices=2", "--results=sound")
    assert (status, sound["problems"]) == (0, [])
    (link,) = sound["links"]
    assert link["transport"] == "sockets, by TCP on lo"
    assert 1e6 < link["bytes_per_second"] < 1e12
    assert len(trainmark.load("sound")) == 5
    assert lost_fields("health", sound) == []

    status, sick = health([0.2, 0.3], "--baseline=sound")
    found = [
        (each["kind"], each["device"]) for each in sick["problems"] if each["device"] is not None
    ]
    assert (status, found) == (1, [("shortfall", 0), ("outlier", 1)])
    # A third by the paces. Sleeps overrun, so the exact figure is tested on given rates below.
    outlier = r"device 1 on localhost is (\d+)% slower than the others, alone"
    assert 20 <= int(re.search(outlier, str(sick["problems"]))[1]) <= 45


def test_a_missing_gpu_fails():
    finished = cli("health", *QUICK, "--framework=numpy", "--device=gpu", CUDA_VISIBLE_DEVICES="")
    (problem,) = json.loads(finished.stdout)["problems"]
    assert (finished.returncode, problem["kind"]) == (1, "missing")
