import os
from pathlib import Path

import pytest

from trainmark.backends.paddle import mkl_variables
from trainmark.sensors import machine
from trainmark.sensors.cpus import core_list, numa_nodes, usable_cpus
from trainmark.sensors.machine import available_memory, relevant_variables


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


@pytest.mark.parametrize(
    ("membership", "files", "available"),
    [
        ("0::/", {"memory.max": "max\n"}, 8 * 2**30),
        ("0::/pod/box", {"pod/memory.max": "1000\n", "pod/box/memory.max": "2000\n"}, 1000),
        ("3:cpu:/a\n4:memory:/b", {"memory/b/memory.limit_in_bytes": "3000\n"}, 3000),
    ],
)
def test_available_memory_follows_the_cgroup_limit(membership, files, available):
    tree = {"proc/self/cgroup": membership, "proc/meminfo": "MemAvailable:  8388608 kB\n"}
    for name, content in (tree | {f"sys/fs/cgroup/{n}": v for n, v in files.items()}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    assert available_memory(Path()) == available


def test_cores_are_listed_as_the_kernel_does_with_their_numa_nodes():
    assert core_list([8, 0, 1, 2, 3, 10, 11]) == "0-3,8,10-11"
    for core in range(4):
        Path(f"sys/devices/system/cpu/cpu{core}/node{core // 2}").mkdir(parents=True)
    assert (numa_nodes({2, 3}, Path()), numa_nodes({1, 2}, Path())) == ((1,), (0, 1))


def test_recorded_variables_hold_no_secrets():
    variables = {
        "OMP_NUM_THREADS": "2",
        "HOME": "/home/user",
        "NVIDIA_API_KEY": "secret",
        "TF_VAR_database": "secret",
        "TORCH_INDEX": "https://user:secret@example.test/simple",
    }
    assert relevant_variables(variables) == {"OMP_NUM_THREADS": "2"}


SETTINGS = {
    "MIOPEN_FIND_MODE": "1",
    "HSA_NO_SCRATCH_RECLAIM": "1",
    "RCCL_MSCCL_ENABLE": "0",
    "HIPBLASLT_ALLOW_TF32": "1",
    "ROCBLAS_USE_HIPBLASLT": "1",
    "PYTORCH_MIOPEN_SUGGEST_NHWC": "1",
    "GPU_MAX_HW_QUEUES": "2",
    "AMD_SERIALIZE_KERNEL": "3",
    "AMDGCN_USE_BUFFER_OPS": "1",
    "UCX_TLS": "rc,sm",
    "FI_PROVIDER": "efa",
}
OF_THIS_HOST = {
    "GPU_DEVICE_ORDINAL": "2",
    "AMD_VISIBLE_DEVICES": "2",
    "ROCR_VISIBLE_DEVICES": "2",
    "HSA_OVERRIDE_GFX_VERSION": "10.3.0",
    "ROCM_PATH": "/opt/rocm-7.2",
    "HSA_TOOLS_LIB": "/opt/rocm/lib/librocprofiler64.so",
    "HIPBLASLT_TENSILE_LIBPATH": "/opt/rocm/lib/hipblaslt/library",
    "MIOPEN_CUSTOM_CACHE_DIR": "/scratch/14711",
}


def test_rocms_settings_are_recorded():
    variables = SETTINGS | OF_THIS_HOST
    assert relevant_variables(variables | {"SLURM_JOB_ID": "4711"}) == variables


def test_only_what_means_the_same_elsewhere_is_for_other_hosts():
    assert machine.portable_variables(SETTINGS | OF_THIS_HOST) == SETTINGS


def test_what_a_job_a_pod_or_another_program_made_up_is_not_recorded():
    variables = {
        "SLURM_JOB_ID": "4711",
        "MIOPEN_USER_DB_PATH": "/tmp/user-miopen-4711",
        "TRITON_CACHE_DIR": "/scratch/4711/triton",
        "FI_PSM2_UUID": "00001267-0000-0000-0000-000000000000",
        "FI_CXI_COLL_JOB_ID": "4711",
        "TRITON_SERVICE_HOST": "10.0.0.7",
        "TRITON_PORT": "tcp://10.0.0.7:8000",
        "TRITON_PORT_8000_TCP_ADDR": "10.0.0.7",
        "TRITON_SERVER_URL": "https://example.test/?sig=secret",
        "HSA_API_TOKEN": "secret",
        "GPU_ID": "3",
        "AMD_ENTRYPOINT": "vs/workbench",
    }
    assert relevant_variables(variables) == {}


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


def test_a_librarys_password_is_not_recorded():
    assert relevant_variables({"TRITON_REDIS_PWD": "x", "TRITON_DEBUG": "1"}) == {
        "TRITON_DEBUG": "1"
    }
