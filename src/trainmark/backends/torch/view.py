"""PyTorch inside a user's script, where Keras or a named function makes the steps."""

import sys

import torch

from trainmark.backends.hooks import Training
from trainmark.backends.view import View


class TorchView(View):
    name = "torch"
    packages = ("torch",)
    compilers = ("torch:compile",)
    checkpoint_writers = (
        "torch:save",
        "torch.distributed.checkpoint:save",
        "safetensors.torch:save_file",
    )

    def has_started(self) -> bool:
        return True

    def is_tracing(self) -> bool:
        return bool(torch.compiler.is_compiling())

    def wait(self, result: object) -> None:
        for index in _devices_in_use():
            torch.cuda.synchronize(index)

    def describe(self) -> Training:
        cards = range(torch.cuda.device_count() if _devices_in_use() else 0)
        joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        return Training(
            framework="torch",
            versions={"torch": str(torch.__version__)},
            gpus=tuple(map(torch.cuda.get_device_name, cards)),
            device_ids=_devices_in_use(),
            rank=torch.distributed.get_rank() if joined else 0,
            ranks=torch.distributed.get_world_size() if joined else 1,
            settings={"threads": torch.get_num_threads()},
        )

    def compilations(self) -> int:
        dynamo = sys.modules.get("torch._dynamo.utils")
        return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0

    def peak_gpu_bytes(self) -> int | None:
        return max(map(torch.cuda.max_memory_allocated, _devices_in_use()), default=None)

    def reset_peak_gpu_bytes(self) -> None:
        for index in _devices_in_use():
            torch.cuda.reset_peak_memory_stats(index)


def _devices_in_use() -> tuple[int, ...]:
    """Waiting for any other would make a context on it, which takes its memory."""
    if not torch.cuda.is_initialized():
        return ()
    return tuple(filter(torch.cuda.memory_reserved, range(torch.cuda.device_count())))


VIEW = TorchView()
