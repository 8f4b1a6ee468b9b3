"""The description of the machine and interpreter that a worker runs in."""

import contextlib
import os
import platform
import re
import resource
import sys
from collections.abc import Mapping
from pathlib import Path

from trainmark.schema.record import Environment
from trainmark.schema.variables import split_variables
from trainmark.sensors.cgroups import memory_limits
from trainmark.sensors.cpus import usable_cpus
from trainmark.sensors.driver import driver_version, has_tf32
from trainmark.sensors.gpus import VISIBILITY_VARIABLES
from trainmark.sensors.resident import high_water_mark
from trainmark.version import VERSION

_RELEVANT = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|MALLOC|GLIBC|CUDA|CUDNN|CUBLAS|NVIDIA|NCCL|HIP|ROCR|GLOO"
    r"|TORCH|TORCHDYNAMO|TORCHINDUCTOR|PYTORCH|ATEN|TF|KERAS|XLA|JAX|PJRT|FLAGS)_.*|LD_PRELOAD"
)
# Settings of ROCm, of kernel compilers and of fabrics. Much else begins with AMD_ or GPU_.
_LIBRARY_SETTING = re.compile(
    r"(HIPBLAS|HIPBLASLT|HSA|MIOPEN|RCCL|ROCBLAS|ROCM|TENSILE|AMDGCN|CUBLASLT|TRITON|UCX|FI)_.*"
    r"|AMD_(SERIALIZE|DIRECT|LOG|OPT|COMGR|OCL|VISIBLE)_.*"
    r"|GPU_(MAX|FORCE|SINGLE|PINNED|STAGING)_.*|GPU_DEVICE_ORDINAL"
)
# Schedulers make these up for each job, and Kubernetes for each service, whatever its name.
_MADE_UP = re.compile(r"_(UUID|JOB_?ID|STEP_?ID)$|_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP)")
_JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
# These describe the host that they are set on.
_OF_ONE_HOST = re.compile(rf"{'|'.join(VISIBILITY_VARIABLES)}|LD_PRELOAD|.*_(HOME|PATH|VERSION)")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|_PWD?$|CREDENTIAL|AUTH|^TF_(VAR|CLI)_", re.IGNORECASE)
_URL_WITH_LOGIN = re.compile(r"://[^/]*@")


def describe_environment(versions: dict[str, str], gpus: tuple[str, ...]) -> Environment:
    variables, other_variables = recorded_variables(os.environ)
    return Environment(
        host=platform.node(),
        system=platform.platform(),
        cpu=cpu_name(),
        cpus=usable_cpus(),
        memory_bytes=total_memory(),
        gpus=gpus,
        tf32=bool(gpus) and has_tf32(0),
        python=sys.executable,
        versions={
            **versions,
            **({"driver": driver} if (driver := driver_version(bool(gpus))) else {}),
            "python": platform.python_version(),
            # A user's command may do without it.
            **({"numpy": sys.modules["numpy"].__version__} if "numpy" in sys.modules else {}),
            "trainmark": VERSION,
        },
        variables=variables,
        other_variables=other_variables,
    )


def recorded_variables(variables: Mapping[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The values of those known to bear on speed, and the names of the frameworks' others."""
    names = (
        name
        for name in variables
        if (_RELEVANT.fullmatch(name) or _LIBRARY_SETTING.fullmatch(name))
        and not _is_scratch(name, variables)
    )
    # Older records hold just the relevant ones, so any other value would stop them from resuming.
    return split_variables(relevant_variables(variables), names)


def relevant_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """The frameworks' and their libraries', but for plain secrets and what is new in each job."""
    return {
        name: value
        for name, value in sorted(variables.items())
        if (_RELEVANT.fullmatch(name) or _is_library_setting(name, variables))
        and not _SECRET.search(name)
        and not _URL_WITH_LOGIN.search(value)
        and not _is_scratch(name, variables)
    }


def portable_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Those of the relevant variables that mean the same on another host.

    They travel in an agent's input, and never in a command line or a file.
    """
    return {
        name: value
        for name, value in relevant_variables(variables).items()
        if not _OF_ONE_HOST.fullmatch(name)
        and not (_LIBRARY_SETTING.fullmatch(name) and value.startswith(("/", "~", "./", "../")))
    }


def _is_scratch(name: str, variables: Mapping[str, str]) -> bool:
    """The folder for compiled code is new in each run, and says nothing about the machine."""
    scratch = variables.get("TRAINMARK_SCRATCH")
    return bool(scratch and scratch in variables[name])


def _is_library_setting(name: str, variables: Mapping[str, str]) -> bool:
    """Not one that is new in each job, which would keep `--resume` from finding its records."""
    value = variables[name]
    if not _LIBRARY_SETTING.fullmatch(name) or _MADE_UP.search(name) or "://" in value:
        return False
    jobs = (re.escape(variables[each]) for each in _JOB_IDS if variables.get(each))
    return not any(re.search(rf"/.*(?<!\d){job}(?!\d)", value) for job in jobs)


def cpu_name() -> str:
    match = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_memory(root: Path = Path("/")) -> int:
    """What new processes could take, within every cgroup's limit."""
    match = re.search(r"^MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text(), re.MULTILINE)
    return min([1024 * int(match[1]) if match else total_memory(), *memory_limits(root)])


def children_private_bytes() -> int:
    """What this process's children hold now, beyond the pages that they share with it."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is not ours.
            if f"\nPPid:\t{os.getpid()}\n" in (process / "status").read_text(errors="replace"):
                sizes = re.findall(
                    r"Private_Dirty:\s*(\d+)", (process / "smaps_rollup").read_text()
                )
                total += 1024 * sum(map(int, sizes))
    return total


def peak_resident_bytes() -> int:
    # getrusage's figure would include the peak of the process that started this one.
    return high_water_mark() or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
