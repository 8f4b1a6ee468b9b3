"""What `torch.compile` is given, and what it made of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.utils import counters

from trainmark.backends.setup import Setup


def takes_whole_step(setup: Setup) -> bool:
    """On a GPU, where launching the kernels can take longer than running them."""
    return setup.compiled and setup.tuning and setup.device == "gpu" and not setup.seat.servers


def graphs_compiled() -> int:
    return int(counters["stats"]["unique_graphs"])


class Compiler:
    def __init__(self, setup: Setup, whole_step: bool) -> None:
        self._enabled, self._replays = setup.compiled, whole_step and not setup.frugal
        # Loss scaling needs the fused optimizer to skip an update without waiting for the device,
        # and a compiled Adam counts its steps in float32.
        self.compiles_update = whole_step and setup.precision not in ("fp16", "fp64")
        self._graphs_before, self._harmless_breaks = graphs_compiled(), _graph_breaks()
        self._skips_before = _graphs_skipped()

    def __call__(self, function: Callable[..., Any]) -> Any:
        if not self._enabled:
            return function
        # Each bucket of lengths gets a graph of its own, as it does in the other compilers.
        mode = "reduce-overhead" if self._replays else None
        return torch.compile(function, dynamic=False, mode=mode)

    def of_update(self, update: Callable[[], None]) -> Callable[[], None]:
        if not self.compiles_update:
            return update
        compiled = self(update)

        def counting() -> None:
            # An optimizer breaks the graph around itself on purpose.
            before = _graph_breaks()
            compiled()
            self._harmless_breaks += _graph_breaks() - before

        return counting

    def begin_step(self) -> None:
        if self._replays:
            torch.compiler.cudagraph_mark_step_begin()

    def kept(self, loss: torch.Tensor) -> torch.Tensor:
        """A CUDA graph writes each step's loss to the same place."""
        return loss.detach().clone() if self._replays else loss.detach()

    @property
    def has_compiled(self) -> bool:
        return graphs_compiled() > self._graphs_before

    @property
    def graph_breaks(self) -> int:
        return _graph_breaks() - self._harmless_breaks

    @property
    def uses_cuda_graphs(self) -> bool:
        return self._replays and _graphs_skipped() == self._skips_before

    def warnings(self) -> tuple[str, ...]:
        found = []
        if self.graph_breaks:
            found.append("torch.compile left parts of the model, such as any LSTM, uncompiled")
        if self._replays and not self.uses_cuda_graphs:
            found.append("torch.compile left parts of the step out of its CUDA graphs")
        return tuple(found) if self.has_compiled else ()


def _graph_breaks() -> int:
    return int(sum(counters["graph_break"].values()))


def _graphs_skipped() -> int:
    return int(counters["inductor"]["cudagraph_skips"])
