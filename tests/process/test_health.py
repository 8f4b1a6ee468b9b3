import json
import re
import signal
import socket

import pytest

import trainmark
from support.commands import cli
from support.faults import cards, faulty_python, steps
from support.released import lost_fields
from support.stub_drivers import Gpu, build_nvidia
from trainmark.results.health_verdict import stored_verdicts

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
    assert [(each["collective"], each["wrong_values"]) for each in link["collectives"]] == [
        (name, 0) for name in ("all-reduce", "all-gather", "reduce-scatter") for _ in range(4)
    ]
    first, second = sound["devices"]
    assert first["losses"] == second["losses"] and len(first["losses"][0]) == 4
    (stored,) = stored_verdicts(trainmark.load("sound"))
    assert (stored.verdict, stored.hosts, stored.label) == (
        "partial",
        (socket.gethostname(),),
        "health",
    )
    assert [each.message for each in stored.unjudged] == [e["message"] for e in sound["unjudged"]]
    assert "the floor does not apply to a CPU" in stored.unjudged[0].message
    shown = cli("show", "sound").stdout
    assert "GPU" not in shown and "Unjudged: the floor does not apply to a CPU" in shown
    rows = re.findall(r"^numpy .*(replica \d \w+) on \S+  ", shown, re.MULTILINE)
    assert sorted(rows) == [f"replica {n} {how}" for n in (0, 1) for how in ("alone", "together")]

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
    (stored,) = stored_verdicts(trainmark.load())
    assert (stored.verdict, stored.problems[0].message) == ("failed", problem["message"])


@pytest.mark.slow
def test_a_device_that_miscomputes_and_a_wrong_collective_are_named():
    python = f"--python=numpy={faulty_python(steps.miscompute, 2)}"
    finished = cli("health", *QUICK, "--framework=numpy", python, "--devices=3", "--threshold=90")
    device, link = json.loads(finished.stdout)["problems"]
    assert (finished.returncode, device["kind"], device["device"]) == (1, "mismatch", 2)
    assert link["message"] == "all-gather within localhost gave wrong values: 4"


@pytest.mark.slow
def test_one_card_alone_can_fail_the_floor(tmp_path):
    card = Gpu(memory_rate=100, host_rate=3, pcie_width=4, limit_watts=300, uncorrected_errors=2)
    python = f"--python=numpy={faulty_python(cards.train_as_if_on, card.name, 100)}"
    flags = [*QUICK, "--framework=numpy", "--device=gpu", python]
    finished = cli("health", *flags, **build_nvidia(tmp_path, card))
    found = json.loads(finished.stdout)
    assert (finished.returncode, found["verdict"]) == (1, "failed")
    assert [each["kind"] for each in found["problems"]] == ["floor"] * 6
    floor = found["devices"][0]["floor"]
    assert [each["value"] for each in floor[3:]] == [4, 300, 2, 0]
    (stored,) = stored_verdicts(trainmark.load())
    assert [vars(each) for each in stored.devices[0].floor] == floor


def test_an_interrupt_stores_no_failure(background):
    flags = ["--framework=numpy", "--device=cpu", "--batch-size=2", "--threads=1", "--repeats=1"]
    command = background("health", "lenet", *flags, "--duration=600")
    command.await_text("all devices together")
    command.process.send_signal(signal.SIGINT)
    assert command.process.wait(60) == 130
    assert trainmark.load() == []
