import os
from pathlib import Path

import pytest

from trainmark.backends.paddle import mkl_variables
from trainmark.sensors.cpus import threads_per_rank
from trainmark.sensors.machine import relevant_variables


@pytest.mark.parametrize(
    ("membership", "files", "ranks", "threads"),
    [
        ("0::/", {}, 1, 192),
        ("0::/", {"cpu.max": "max 100000"}, 4, 48),
        ("0::/", {"cpu.max": "800000 100000"}, 1, 8),
        ("0::/", {"cpu.max": "800000 100000"}, 3, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 2, 1),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 100000"}, 1, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1, 192),
        (
            "4:memory:/x\n3:cpu,cpuacct:/docker/unseen",
            {"cpu,cpuacct/cpu.cfs_quota_us": "250000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
            2,
        ),
    ],
)
def test_threads_follow_the_cgroup_quota(monkeypatch, membership, files, ranks, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(192)))
    tree = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{n}": v for n, v in files.items()}
    for name, content in tree.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    assert threads_per_rank(ranks, Path()) == threads


def test_recorded_variables_hold_no_secrets():
    variables = {
        "OMP_NUM_THREADS": "2",
        "HOME": "/home/user",
        "NVIDIA_API_KEY": "secret",
        "TF_VAR_database": "secret",
        "TORCH_INDEX": "https://user:secret@example.test/simple",
    }
    assert relevant_variables(variables) == {"OMP_NUM_THREADS": "2"}


@pytest.mark.parametrize(
    ("cpuinfo", "kind"),
    [
        ("GenuineIntel avx2 fma", None),
        ("AuthenticAMD avx", None),
        ("AuthenticAMD avx2 fma avx512f", "5"),
        ("AuthenticAMD avx2 fma avx512f avx512cd avx512bw avx512dq avx512vl", "7"),
    ],
)
def test_mkl_is_told_only_of_instructions_that_the_cpu_has(cpuinfo, kind):
    assert mkl_variables(cpuinfo).get("MKL_DEBUG_CPU_TYPE") == kind
