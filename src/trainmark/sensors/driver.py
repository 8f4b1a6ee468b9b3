"""What the GPU driver says of the devices that this process sees, in the frameworks' own order."""

import contextlib
import ctypes
import uuid
from pathlib import Path
from typing import Any

from trainmark.sensors.meter import GpuIdentity

_CAPABILITY_MAJOR = 75
_PCI_BYTES = 32
_VERSION_FILES = ("/sys/module/nvidia/version", "/sys/module/amdgpu/version")


def identify(number: int) -> GpuIdentity | None:
    """The driver has applied every form of CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER."""
    pci, unique = ctypes.create_string_buffer(_PCI_BYTES), ctypes.create_string_buffer(16)
    with contextlib.suppress(OSError, AttributeError):
        cuda, device = _cuda_device(number)
        # Only the second version tells a MIG instance from its card.
        _check(cuda.cuDeviceGetUuid_v2(unique, device))
        _check(cuda.cuDeviceGetPCIBusId(pci, _PCI_BYTES, device))
        return GpuIdentity("nvidia", str(uuid.UUID(bytes=unique.raw)), pci.value.decode())
    with contextlib.suppress(OSError, AttributeError):
        _check(ctypes.CDLL(_loaded("libamdhip64")).hipDeviceGetPCIBusId(pci, _PCI_BYTES, number))
        return GpuIdentity("amd", None, pci.value.decode())
    return None


def has_tf32(number: int) -> bool:
    major = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        cuda, device = _cuda_device(number)
        _check(cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device))
    return major.value >= 8


def driver_version() -> str | None:
    for name in _VERSION_FILES:
        with contextlib.suppress(OSError):
            return Path(name).read_text().strip()
    return None


def _cuda_device(number: int) -> tuple[Any, ctypes.c_int]:
    cuda, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    _check(cuda.cuInit(0))
    _check(cuda.cuDeviceGet(ctypes.byref(device), number))
    return cuda, device


def _loaded(library: str) -> str:
    """A framework may bring its own copy, and a second one would not share its devices."""
    paths = (
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    )
    return next((path for path in paths if library in path), f"{library}.so")


def _check(status: int) -> None:
    if status:
        raise OSError(f"the driver gave status {status}")
