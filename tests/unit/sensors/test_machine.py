import re
from pathlib import Path

import pytest

from trainmark.sensors import machine
from trainmark.sensors.machine import available_memory, relevant_variables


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


def test_a_librarys_password_is_not_recorded():
    assert relevant_variables({"TRITON_REDIS_PWD": "x", "TRITON_DEBUG": "1"}) == {
        "TRITON_DEBUG": "1"
    }


def test_only_what_bears_on_speed_has_its_value_recorded():
    known = SETTINGS | OF_THIS_HOST | {"NCCL_PAT_ENABLE": "1", "NCCL_ALGO": "Ring"}
    others = ["NCCL_DB_PWD", "TORCH_GITHUB_PAT", "NCCL_STORE", "TF_VAR_x", "JAX_X", "CUDA_HOME"]
    variables = known | dict.fromkeys(others, "s3cret") | {"HOME": "/home/me"}
    assert machine.recorded_variables(variables) == (known, tuple(sorted(others)))


def test_a_known_variable_is_recorded_without_its_query():
    variables = {"JAX_COMPILATION_CACHE_DIR": "gs://bucket/a?token=s3cret"}
    assert machine.recorded_variables(variables)[0] == {
        "JAX_COMPILATION_CACHE_DIR": "gs://bucket/a"
    }


def test_what_trainmark_sets_or_reads_back_has_its_value_recorded():
    sources = Path(machine.__file__).parents[1].glob("backends/**/*.py")
    texts = "".join(path.read_text() for path in sources)
    names = relevant_variables(dict.fromkeys(re.findall(r'"([A-Z]+_\w*[^\W_]_?)"', texts), "1"))
    names = {name: "1" for name in names if not re.search("STATUS|ERROR|selected_$", name)}
    assert {"TORCHINDUCTOR_CACHE_DIR", "MALLOC_TOP_PAD_", "TF_XLA_FLAGS"} <= names.keys()
    assert machine.recorded_variables(names) == (names, ())


def test_a_variable_that_goes_by_name_alone_still_reaches_other_hosts():
    assert machine.portable_variables({"NCCL_STORE": "a"}) == {"NCCL_STORE": "a"}
