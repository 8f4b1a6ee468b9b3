"""What `doctor` says of a framework on a machine with GPUs."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainmark.backends.builds import BUILDS, Build, cuda_misfit, cuda_requirement, install_command
from trainmark.sensors.inventory import PLATFORMS, VENDOR_NAMES, VendorGpus

_PATIENCE_SECONDS = 60
# Triton looks for the headers where this does, since Debian's own scheme names /usr/local.
_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)  # No file in the user's folder may shadow a module.
import importlib.metadata, json, sysconfig
names = [each.metadata["Name"] or "" for each in importlib.metadata.distributions()]
headers = sysconfig.get_path("include", "posix_prefix")
print(json.dumps([names, headers, sys.version_info < (3, 11)]))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    packages: frozenset[str]
    lacks_headers: bool = False
    is_3_10: bool = False
    runs: bool = True


def describe_interpreter(path: str) -> Interpreter:
    """Without importing the framework, which may be what fails."""
    try:
        said = subprocess.run(
            [path, "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
        names, headers, is_3_10 = json.loads(said.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return Interpreter(path, frozenset(), runs=False)
    packages = frozenset(re.sub(r"[_.]", "-", name).lower() for name in names)
    return Interpreter(path, packages, not Path(headers, "Python.h").exists(), is_3_10)


def advise(
    name: str,
    build: Build | None,
    finds_gpu: bool,
    python: Interpreter,
    found: Sequence[VendorGpus],
) -> Iterator[str]:
    """`build` is None where the framework is not installed."""
    own = [each for each in found if build and PLATFORMS[each.vendor] == build.platform]
    gpus = (own or found)[0]
    if fault := _fault(name, build, finds_gpu, gpus):
        yield f"{fault} {_remedy(name, python, gpus)}"
    if build and _is_confined(name):
        yield f"{BUILDS[name].platform_variable}=cpu keeps {name} off the GPU: unset it."
    if build and BUILDS[name].uses_triton:
        yield from _triton_needs(name, python)


def _fault(name: str, build: Build | None, finds_gpu: bool, gpus: VendorGpus) -> str | None:
    vendor = VENDOR_NAMES[gpus.vendor]
    if not build:
        return f"For the {vendor} GPU, {name} needs a {PLATFORMS[gpus.vendor]} build."
    if build.platform != PLATFORMS[gpus.vendor]:
        fault = f"{name} is a {build} build, which cannot use the {vendor} GPU."
        return None if finds_gpu else fault
    # A container's compat libraries let a build run on an older driver.
    driver = None if finds_gpu else gpus.cuda
    if misfit := cuda_misfit(name, build.version, driver, gpus.capability):
        return f"{name} is a {build} build, but {misfit}."
    if finds_gpu or gpus.obstacle or _is_confined(name):
        return None
    lists = f"Check {', '.join(gpus.device_lists)}. Or its" if gpus.device_lists else "Its"
    return f"{name} is a {build} build, but finds no GPU. {lists} libraries may be missing."


def _is_confined(name: str) -> bool:
    return os.environ.get(BUILDS[name].platform_variable or "") == "cpu"


def _remedy(name: str, python: Interpreter, gpus: VendorGpus) -> str:
    if gpus.vendor == "nvidia" and not BUILDS[name].cuda:
        return "It publishes none for this kind of CPU: use NVIDIA's container."
    if gpus.vendor == "nvidia":
        requirement = cuda_requirement(name, gpus.cuda, gpus.capability)
        otherwise = "Its current builds need CUDA 12: update the driver to 525 or later."
    else:
        requirement, otherwise = BUILDS[name].rocm, "It publishes none for AMD's cards."
    if not requirement:
        return otherwise
    if python.is_3_10:
        requirement = BUILDS[name].on_python_3_10.get(requirement, requirement)
    command = install_command(name, python.path, requirement, python.packages)
    return f"Name another environment with --python {name}=PATH, or run:\n    {command}"


def _triton_needs(name: str, python: Interpreter) -> Iterator[str]:
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    needs = f"which {name}.compile needs on a GPU, for Triton"
    if not any(map(shutil.which, compilers)):
        yield f"There is no C compiler ({' or '.join(compilers)}), {needs}: install gcc, or set CC."
    if python.lacks_headers:
        yield f"{python.path} has no Python.h, {needs}: install python3-dev."
