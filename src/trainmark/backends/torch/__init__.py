import getpass
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from trainmark.backends.framework import Framework
from trainmark.backends.torch.advice import script_lines
from trainmark.backends.torch.storage import storage
from trainmark.schema.case import Case, ImageLayout
from trainmark.schema.traits import precision_traits


def _tuned_layout(case: Case) -> ImageLayout:
    # cuDNN's channels-last kernels are for tensor cores, which true float32 cannot use.
    in_float32 = case.device == "gpu" and precision_traits(case.precision).true_float32
    return "channels-first" if in_float32 else "channels-last"


def rocm_variables(root: Path = Path("/")) -> dict[str, str]:
    """Without these, channels-last images are rearranged at each convolution and BatchNorm."""
    names = ("PYTORCH_MIOPEN_SUGGEST_NHWC", "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM")
    return dict.fromkeys(names, "1") if (root / "dev/kfd").exists() else {}


def self_set_caches(variables: Mapping[str, str]) -> list[str]:
    """PyTorch exports its default folders, even when it has only stepped an optimizer."""
    try:
        user = re.sub(r'[\\/:*?"<>|]', "_", getpass.getuser())
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    # A worker's TMPDIR may be a short link to the caller's.
    folder = Path(tempfile.gettempdir(), f"torchinductor_{user}").resolve()
    inductor, triton = (
        Path(variables.get(f"{name}_CACHE_DIR", "/")).resolve()
        for name in ("TORCHINDUCTOR", "TRITON")
    )
    found = {
        "TORCHINDUCTOR_CACHE_DIR": inductor == folder,
        # It has a folder there for each GPU.
        "TRITON_CACHE_DIR": triton.parent == folder / "triton",
    }
    return [name for name, is_default in found.items() if is_default]


FRAMEWORK = Framework(
    packages=("torch",),
    precisions=("fp32", "tf32", "bf16", "fp16", "fp8"),
    strategies=("allreduce", "ps", "ps-async", "fsdp"),
    accumulates=True,
    recomputes=("off", "selective", "full"),
    has_tensor_parallel=True,
    rejoins=True,
    scales_native_models=True,
    layouts=("channels-first", "channels-last"),
    tuned_layout=_tuned_layout,
    # CUDA graphs have a pool of their own.
    spends_gpu_memory=lambda case: case.tuning and case.compile == "on",
    storage=storage,
    host_variables=rocm_variables,
    cache_variable="TORCHINDUCTOR_CACHE_DIR",
    self_set_caches=self_set_caches,
    script_lines=script_lines,
    script_changes={
        "workers": "DataLoader(..., num_workers={count}, persistent_workers=True)",
        "bf16": 'with torch.autocast("{device}", torch.bfloat16): output = model(...)',
        "compile": "model = torch.compile(model)",
    },
    fused_update="a torch.optim optimizer with fused=True",
)
