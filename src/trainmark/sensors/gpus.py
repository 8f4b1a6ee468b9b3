"""What can be known of GPUs without a framework."""

import contextlib
import os
from pathlib import Path

# NVIDIA, AMD, and either under WSL.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
VISIBILITY_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
)


def has_gpu_driver() -> bool:
    """False rules a GPU out without the seconds it takes to import a framework and ask."""
    return any(Path(name).exists() for name in _DRIVER_FILES)


def gpu_view() -> str:
    """Equal for two processes of a machine if they see the same cards under the same numbers."""
    view = [os.environ.get(name, "-") for name in VISIBILITY_VARIABLES]
    # A scheduler may hide cards by cgroup, and then calls each task's first card 0.
    for card in sorted(Path("/dev").glob("nvidia[0-9]*")):
        with contextlib.suppress(OSError):
            os.close(os.open(card, os.O_RDONLY))
            view.append(card.name)
    return " ".join(view)
