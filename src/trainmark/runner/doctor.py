"""What is installed and found on this machine, and what to fix."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import CaseError
from trainmark.runner.options import Options
from trainmark.runner.session import probe
from trainmark.sensors import machine
from trainmark.sensors.amd import load_amdsmi
from trainmark.sensors.cpus import usable_cpus
from trainmark.sensors.gpu_watch import measured
from trainmark.sensors.gpus import has_gpu_driver
from trainmark.sensors.load import busy_seconds
from trainmark.sensors.nvidia import load_nvml
from trainmark.sensors.rapl import Rapl


@dataclass(frozen=True, kw_only=True)
class FrameworkState:
    name: str
    python: str
    version: str | None = None
    gpus: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cpu: str
    cpus: int
    memory_bytes: int
    gpu_driver: bool
    frameworks: tuple[FrameworkState, ...]
    sensors: dict[str, bool]
    advice: tuple[str, ...]


def diagnose(options: Options) -> Diagnosis:
    states = tuple(_examine(name, options) for name in options.framework or FRAMEWORKS)
    _, absent = measured(rapl=Rapl, nvml=load_nvml, amd=load_amdsmi, load=lambda: busy_seconds({0}))
    advice = _advice(states)
    if "root" in absent.get("rapl", ""):
        advice += (f"CPU energy is not measured: {absent['rapl']}.",)
    if has_gpu_driver() and {"nvml", "amd"} <= absent.keys():
        advice += (f"GPU power is not measured. {absent['nvml']}. {absent['amd']}.",)
    return Diagnosis(
        cpu=machine.cpu_name(),
        cpus=usable_cpus(),
        memory_bytes=machine.total_memory(),
        gpu_driver=has_gpu_driver(),
        frameworks=states,
        sensors={
            "process memory": machine.peak_resident_bytes() > 0,
            "CPU load": "load" not in absent,
            "CPU energy": "rapl" not in absent,
            "GPU allocator memory": any(state.gpus for state in states),
            "NVML": "nvml" not in absent,
            "AMD SMI": "amd" not in absent,
        },
        advice=advice,
    )


def _examine(name: str, options: Options) -> FrameworkState:
    python = options.python.get(name, sys.executable)
    try:
        found = probe(name, python, options.timeout)
    except CaseError as error:
        return FrameworkState(name=name, python=python, problem=error.reason)
    return FrameworkState(name=name, python=python, version=found.versions[name], gpus=found.gpus)


def _advice(states: tuple[FrameworkState, ...]) -> tuple[str, ...]:
    advice = [
        f"{state.name} finds no GPU although there is a driver. Check CUDA_VISIBLE_DEVICES, "
        f"install its GPU build, or name an environment that has one: --python {state.name}=PATH"
        for state in states
        if state.version and not state.gpus and has_gpu_driver()
    ]
    if not shutil.which(os.environ.get("CXX", "g++")):
        advice.append(
            "There is no C++ compiler, which torch.compile needs on the CPU: install g++."
        )
    if platform.libc_ver()[0] != "glibc":
        advice.append("The C library is not glibc, so the allocator tuning has no effect.")
    return tuple(advice)
