"""JAX inside a user's script."""

from collections.abc import Callable
from typing import Any

import jax
import jaxlib
from jax._src import core, xla_bridge

from trainmark.backends.hooks import Training
from trainmark.backends.view import View

_COMPILED = "/jax/core/compile/backend_compile_duration"


class JaxView(View):
    name = "jax"
    packages = ("jax", "jaxlib")
    compilers = ("jax:jit", "jax:pmap")
    checkpoint_writers = (
        "flax.training.checkpoints:save_checkpoint",
        "flax.training.checkpoints:save_checkpoint_multiprocess",
        "orbax.checkpoint:CheckpointManager.save",
        "orbax.checkpoint:Checkpointer.save",
        "orbax.checkpoint:AsyncCheckpointer.save",
        "equinox:tree_serialise_leaves",
    )

    def __init__(self) -> None:
        self._compilations = 0
        jax.monitoring.register_event_duration_secs_listener(self._note_event)

    def has_started(self) -> bool:
        return bool(xla_bridge.backends_are_initialized())

    def is_tracing(self) -> bool:
        return not core.trace_state_clean()

    def wait(self, result: object) -> None:
        # JAX has no wait for a whole device. A step that returns no array has stored its own.
        arrays = [each for each in jax.tree_util.tree_leaves(result) if _is_live(each)]
        jax.block_until_ready(arrays or [each for each in jax.live_arrays() if _is_live(each)])

    def describe(self) -> Training:
        gpus = [each for each in jax.local_devices() if each.platform == "gpu"]
        holding = {device for each in jax.live_arrays() for device in each.sharding.device_set}
        return Training(
            framework="jax",
            versions={"jax": jax.__version__, "jaxlib": jaxlib.__version__},
            gpus=tuple(each.device_kind for each in gpus),
            device_ids=tuple(index for index, each in enumerate(gpus) if each in holding),
            rank=jax.process_index(),
            ranks=jax.process_count(),
        )

    def compilations(self) -> int:
        return self._compilations

    def stages(self, compiled: Any, counted: Callable[[Any], Any]) -> dict[str, object]:
        if not isinstance(compiled, jax.stages.Wrapped):
            return {}
        return {name: _following(getattr(compiled, name), counted) for name in ("lower", "trace")}

    def peak_gpu_bytes(self) -> int | None:
        """Since start-up, because JAX cannot reset it."""
        peaks = [
            (each.memory_stats() or {}).get("peak_bytes_in_use") for each in jax.local_devices()
        ]
        return max(filter(None, peaks), default=None)

    def _note_event(self, event: str, _seconds: float, **_details: object) -> None:
        self._compilations += event == _COMPILED


def _is_live(value: Any) -> bool:
    """A donated array is deleted, and waiting for it raises."""
    return isinstance(value, jax.Array) and not value.is_deleted()


class _Stage:
    """A function on its way through `trace`, `lower` and `compile`."""

    def __init__(self, stage: Any, counted: Callable[[Any], Any]) -> None:
        self._stage, self._counted = stage, counted

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stage, name)
        return _following(found, self._counted) if name in ("lower", "compile") else found


def _following(method: Callable[..., Any], counted: Callable[[Any], Any]) -> Callable[..., Any]:
    def next_stage(*arguments: Any, **keywords: Any) -> Any:
        stage = method(*arguments, **keywords)
        return counted(stage) if callable(stage) else _Stage(stage, counted)

    return next_stage


VIEW = JaxView()
