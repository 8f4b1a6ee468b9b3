"""`trainmark health` measures each real framework's all-reduce."""

import json

import pytest

from support.commands import cli

QUICK = ["lenet", "--device=cpu", "--batch-size=2", "--threads=1", "--repeats=1", "--json"]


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


def test_a_link_is_named_by_the_frameworks_engine():
    (link,) = json.loads(cli("health", *QUICK, "--framework=paddle", "--devices=2").stdout)["links"]
    assert link["transport"] == "DataParallel on gloo, by TCP on lo"
    assert 1e6 < link["bytes_per_second"] < 1e12
