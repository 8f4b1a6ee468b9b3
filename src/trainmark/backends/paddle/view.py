"""PaddlePaddle inside a user's script."""

from typing import Any

import paddle
from paddle.base.dygraph import base
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer

from trainmark.backends.hooks import Training
from trainmark.backends.view import View


class PaddleView(View):
    name = "paddle"
    packages = ("paddle",)
    compilers = ("paddle:jit.to_static",)
    checkpoint_writers = (
        "paddle:save",
        "paddle:jit.save",
        "paddle:Model.save",
        "paddle:distributed.save_state_dict",
    )

    def __init__(self) -> None:
        self._programs = 0
        make = PartialProgramLayer.__init__

        def counting(*arguments: Any, **keywords: Any) -> None:
            self._programs += 1
            make(*arguments, **keywords)

        PartialProgramLayer.__init__ = counting

    def has_started(self) -> bool:
        return True

    def is_tracing(self) -> bool:
        return bool(base.in_to_static_mode() or base.in_sot_simulation_mode())

    def wait(self, result: object) -> None:
        if _devices_in_use():
            paddle.device.synchronize()

    def describe(self) -> Training:
        cards = range(paddle.device.cuda.device_count() if _devices_in_use() else 0)
        return Training(
            framework="paddle",
            versions={"paddle": paddle.__version__},
            gpus=tuple(map(paddle.device.cuda.get_device_name, cards)),
            device_ids=_devices_in_use(),
            rank=paddle.distributed.get_rank(),
            ranks=paddle.distributed.get_world_size(),
        )

    def compilations(self) -> int:
        return self._programs

    def peak_gpu_bytes(self) -> int | None:
        return max(map(paddle.device.cuda.max_memory_allocated, _devices_in_use()), default=None)

    def reset_peak_gpu_bytes(self) -> None:
        for index in _devices_in_use():
            paddle.device.cuda.reset_max_memory_allocated(index)


def _devices_in_use() -> tuple[int, ...]:
    kind, _, index = paddle.get_device().partition(":")
    return (int(index or 0),) if kind == "gpu" else ()


VIEW = PaddleView()
