"""The cores that a process may use."""

import os
from pathlib import Path

import pytest

from trainmark.sensors.cpus import core_list, numa_nodes, usable_cpus


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {}, 192),
        ("0::/", {"cpu.max": "max 100000"}, 192),
        ("0::/", {"cpu.max": "800000 100000"}, 8),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 100000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 192),
        (
            "4:memory:/x\n3:cpu,cpuacct:/docker/unseen",
            {"cpu,cpuacct/cpu.cfs_quota_us": "250000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
    ],
)
def test_threads_follow_the_cgroup_quota(monkeypatch, membership, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(192)))
    tree = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{n}": v for n, v in files.items()}
    for name, content in tree.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    assert usable_cpus(Path()) == threads


def test_cores_are_listed_as_the_kernel_does_with_their_numa_nodes():
    assert core_list([8, 0, 1, 2, 3, 10, 11]) == "0-3,8,10-11"
    for core in range(4):
        Path(f"sys/devices/system/cpu/cpu{core}/node{core // 2}").mkdir(parents=True)
    assert (numa_nodes({2, 3}, Path()), numa_nodes({1, 2}, Path())) == ((1,), (0, 1))
