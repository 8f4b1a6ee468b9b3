"""What is installed and found on this machine, and what to fix."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from trainmark.backends.builds import BUILDS, installed_build
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import CaseError
from trainmark.experiments.gpu_advice import advise, describe_interpreter
from trainmark.launch.session import probe
from trainmark.options.declarations import Options
from trainmark.sensors import machine
from trainmark.sensors.amd import load_amdsmi
from trainmark.sensors.cpus import usable_cpus
from trainmark.sensors.gpu_watch import measured
from trainmark.sensors.gpus import has_gpu_driver
from trainmark.sensors.inventory import PLATFORMS, VendorGpus, find_gpus
from trainmark.sensors.load import busy_seconds
from trainmark.sensors.meter import SensorError
from trainmark.sensors.nvidia import load_nvml
from trainmark.sensors.rapl import Rapl

_SENSOR_OF = {"nvidia": "nvml", "amd": "amd"}


@dataclass(frozen=True, kw_only=True)
class FrameworkState:
    name: str
    python: str
    version: str | None = None
    # Such as "CPU", "CUDA 13.0" or "ROCm".
    build: str | None = None
    gpus: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cpu: str
    cpus: int
    memory_bytes: int
    gpu_driver: bool
    gpus: tuple[VendorGpus, ...] = ()
    frameworks: tuple[FrameworkState, ...]
    sensors: dict[str, bool]
    advice: tuple[str, ...]


def diagnose(options: Options) -> Diagnosis:
    gpus, has_driver = find_gpus(), has_gpu_driver()
    examined = [_examine(name, options, gpus) for name in options.framework or FRAMEWORKS]
    states = tuple(state for state, _ in examined)
    nvml = load_nvml if all(each.driver_answers for each in gpus) else _unanswered
    _, absent = measured(rapl=Rapl, nvml=nvml, amd=load_amdsmi, load=lambda: busy_seconds({0}))
    advice = (
        *(each.obstacle for each in gpus if each.obstacle and _matters(each, states)),
        *(line for _, lines in examined for line in lines),
        *(_of_an_unknown_gpu(states) if has_driver and not gpus else ()),
        *_of_the_system(),
    )
    if "root" in absent.get("rapl", ""):
        advice += (f"CPU energy is not measured: {absent['rapl']}.",)
    # One vendor's library says nothing of the other's cards.
    needed = [_SENSOR_OF[each.vendor] for each in gpus[:1]] or list(_SENSOR_OF.values())
    if has_driver and set(needed) <= absent.keys():
        advice += (f"GPU power is not measured. {'. '.join(absent[each] for each in needed)}.",)
    return Diagnosis(
        cpu=machine.cpu_name(),
        cpus=usable_cpus(),
        memory_bytes=machine.total_memory(),
        gpu_driver=has_driver,
        gpus=gpus,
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


def _examine(
    name: str, options: Options, gpus: Sequence[VendorGpus]
) -> tuple[FrameworkState, list[str]]:
    """With the advice that it needs to use those GPUs."""
    python = options.python.get(name, sys.executable)
    interpreter = describe_interpreter(python)
    try:
        found = probe(name, python, options.timeout)
    except CaseError as error:
        state = FrameworkState(name=name, python=python, problem=error.reason)
        # A GPU build may fail to load for want of a driver. Its distribution may still tell.
        is_told = interpreter.packages & BUILDS[name].told_by.keys()
        build = installed_build(name, {}, interpreter.packages) if is_told else None
        # Of a build that is there and cannot be told, nothing shows that it should be replaced.
        is_there = interpreter.packages & {name, *BUILDS[name].conflicts}
        if not build and (is_there or not interpreter.runs):
            return state, []
    else:
        build = installed_build(name, found.versions, interpreter.packages)
        # A vendor's own build may bear none of the usual marks.
        is_known = build.platform != "CPU" or not found.gpus
        state = FrameworkState(
            name=name,
            python=python,
            version=found.versions[name],
            build=str(build) if is_known else "GPU",
            gpus=found.gpus,
        )
    return state, list(advise(name, build, bool(state.gpus), interpreter, gpus)) if gpus else []


def _matters(gpus: VendorGpus, states: Sequence[FrameworkState]) -> bool:
    """Once a framework has a GPU, a card that none is built for is probably the display's."""
    waiting = (state.build or "" for state in states if not state.gpus)
    is_wanted = any(build.startswith(PLATFORMS[gpus.vendor]) for build in waiting)
    return is_wanted or not any(state.gpus for state in states)


def _unanswered() -> None:
    raise SensorError("The driver does not answer")


def _of_an_unknown_gpu(states: Sequence[FrameworkState]) -> list[str]:
    """WSL's device file does not tell whose card is behind it."""
    return [
        f"{state.name} finds no GPU although there is a driver. Check CUDA_VISIBLE_DEVICES, "
        f"install its GPU build, or name an environment that has one: --python {state.name}=PATH"
        for state in states
        if state.version and not state.gpus
    ]


def _of_the_system() -> list[str]:
    advice = []
    if not shutil.which(os.environ.get("CXX", "g++")):
        advice.append(
            "There is no C++ compiler, which torch.compile needs on the CPU: install g++."
        )
    if platform.libc_ver()[0] != "glibc":
        advice.append("The C library is not glibc, so the allocator tuning has no effect.")
    return advice
