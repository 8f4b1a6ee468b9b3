"""JAX's process-wide settings and devices."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from trainmark.backends.base import Runtime, Trainer, TreeTrainer
from trainmark.backends.feeder import Feeder, Waiting
from trainmark.backends.jax.feeder import JaxFeeder
from trainmark.backends.jax.native import JaxNativeTrainer
from trainmark.backends.jax.network import convolve
from trainmark.backends.jax.team import Team
from trainmark.backends.jax.trainer import JaxTreeTrainer
from trainmark.backends.seat import Seat
from trainmark.backends.setup import Setup, Tree
from trainmark.case import Device
from trainmark.models.own import Native
from trainmark.models.weights import Array


class JaxRuntime(Runtime):
    _team: Team | None = None

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__, "jaxlib": jaxlib.__version__}

    def toolkit(self) -> dict[str, object]:
        libraries = getattr(jax._src.lib, "cuda_versions", None)
        if not (libraries and self.gpus()):
            return {}
        return {
            "cuda": libraries.cuda_runtime_get_version(),
            "cudnn": libraries.cudnn_get_version(),
        }

    def gpus(self) -> tuple[str, ...]:
        return tuple(each.device_kind for each in jax.local_devices() if each.platform == "gpu")

    def require_gpus(self, framework: str, device_ids: tuple[int, ...]) -> None:
        # A process that has joined sees only its own device.
        super().require_gpus(framework, (0,) if self._team else device_ids)

    def join(self, seat: Seat, device: Device, threads: int) -> None:
        self._team = Team(seat, device)

    def barrier(self) -> None:
        if self._team:
            self._team.barrier()

    def all_reducer(self, floats: int) -> Callable[[], object]:
        assert self._team
        return self._team.summer(self._place(np.zeros((1, floats), np.float32)))

    def profile(self, folder: Path) -> AbstractContextManager[Any]:
        tracing: AbstractContextManager[Any] = jax.profiler.trace(folder)
        return tracing

    def configure(self, setup: Setup, waiting: Waiting) -> Feeder:
        jax.config.update("jax_enable_x64", setup.precision == "fp64")
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # "default" means TF32 for float32 operands on a GPU, and is native for 16-bit ones.
        true_floats = setup.precision in ("fp32", "fp64")
        jax.config.update("jax_default_matmul_precision", "highest" if true_floats else "default")
        number = setup.device_id if setup.device == "gpu" and not self._team else 0
        self._device = jax.local_devices(backend=setup.device)[number]
        # NVIDIA's cards give "8.0" and the like; AMD's give a name.
        major = str(getattr(self._device, "compute_capability", "")).partition(".")[0]
        if major.isdigit():
            setup.check_capability(int(major))
        return JaxFeeder(setup, waiting, self._device)

    def build(self, tree: Tree, feeder: JaxFeeder) -> TreeTrainer:
        return JaxTreeTrainer(tree, feeder, self._team)

    def adopt(self, native: Native, feeder: JaxFeeder) -> Trainer:
        return JaxNativeTrainer(native, feeder, self._team)

    def multiply(self, left: Array, right: Array) -> Array:
        return np.array(self._place(left) @ self._place(right))

    def squarer(self, matrix: Array, dtype: str, replica: int) -> Callable[[int], object]:
        values = self._place(matrix.astype(jax.numpy.dtype(dtype)))

        def square(times: int) -> object:
            for _ in range(times):
                product = values @ values
            return product.block_until_ready()

        return square

    def convolve(self, images: Array, kernel: Array) -> Array:
        return np.array(convolve(self._place(images), self._place(kernel)))

    def peak_gpu_bytes(self) -> int | None:
        peak: int | None = (self._device.memory_stats() or {}).get("peak_bytes_in_use")
        return peak

    def is_out_of_memory(self, error: Exception) -> bool:
        return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)

    def _place(self, values: Array) -> Any:
        return jax.device_put(values, self._device)


RUNTIME = JaxRuntime()
