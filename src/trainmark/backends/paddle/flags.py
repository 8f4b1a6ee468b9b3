"""Paddle's process-wide flags, for a case's precision and its tunings."""

import os
from typing import Any

import paddle
from paddle.base import core

from trainmark.backends.setup import Setup
from trainmark.schema.record import Setting

_WORKSPACE = "FLAGS_conv_workspace_size_limit"
# In MB: Paddle's default, and what its own recipes for ImageNet give a large card.
_LEAST_WORKSPACE, _MOST_WORKSPACE = 512, 4000
_WORKSPACE_SHARE = 1 / 20
_REPORTED = {
    "conv_workspace_mb": _WORKSPACE,
    "persistent_batch_norm": "FLAGS_cudnn_batchnorm_spatial_persistent",
}
# As at import, since a process may serve a tf32 case and then another.
_LEGACY_LINEAR = core.globals().get("FLAGS_use_legacy_linear", False)


def apply_flags(setup: Setup) -> None:
    on_gpu, tf32 = setup.device == "gpu", setup.traits.uses_tf32
    core.set_cublas_switch(tf32)
    core.set_cudnn_switch(tf32)
    flags = {
        "FLAGS_cublas_allow_tf32": tf32,
        "FLAGS_cudnn_allow_tf32": tf32,
        # The newer `Linear` asks cuBLASLt for full float32, whatever the switches say.
        "FLAGS_use_legacy_linear": tf32 or _LEGACY_LINEAR,
    }
    if on_gpu:
        # An operation with no GPU kernel would run on the CPU, unannounced. That is allowed only
        # for float64, which verification alone asks for and MIOpen lacks.
        lacks_kernels = paddle.is_compiled_with_rocm() and setup.traits.double
        flags["FLAGS_enable_api_kernel_fallback"] = lacks_kernels
    if on_gpu and setup.tuning:
        flags |= {name: value for name, value in _tunings(setup).items() if name not in os.environ}
    # Builds differ in which flags they have; the numeric probe has the last word on TF32.
    paddle.set_flags({name: value for name, value in flags.items() if _exists(name)})


def flag_settings() -> dict[str, Setting]:
    """Only a GPU build has these."""
    return {key: paddle.get_flags(name)[name] for key, name in _REPORTED.items() if _exists(name)}


def _tunings(setup: Setup) -> dict[str, Any]:
    tunings: dict[str, Any] = {
        "FLAGS_cudnn_exhaustive_search": True,
        # Otherwise 16-bit BatchNorm turns channels-last images to channels-first, and back.
        "FLAGS_cudnn_batchnorm_spatial_persistent": setup.mixed and setup.channels_last,
    }
    if _exists(_WORKSPACE) and not setup.low_memory:
        card = paddle.device.cuda.get_device_properties(setup.device_id).total_memory / 2**20
        share = int(card * _WORKSPACE_SHARE)
        tunings[_WORKSPACE] = min(max(share, _LEAST_WORKSPACE), _MOST_WORKSPACE)
    return tunings


def _exists(name: str) -> bool:
    return name in core.globals()
