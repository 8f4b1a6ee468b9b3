"""What `torch.compile` is given, and what it made of it."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.utils import counters
from torch.utils._triton import has_triton

from trainmark.backends.setup import Setup
from trainmark.errors import CaseError
from trainmark.schema.record import Setting


def takes_whole_step(setup: Setup) -> bool:
    """On a GPU, where launching the kernels can take longer than running them."""
    return setup.compiled and setup.tuning and setup.device == "gpu"


def graphs_compiled() -> int:
    return int(counters["stats"]["unique_graphs"])


def cuda_graphs_recorded() -> int:
    # Importing it takes a second, and only a process that has done so can have any.
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if not (trees and torch.cuda.is_initialized()):
        return 0
    manager = trees.get_manager(torch.cuda.current_device(), create_if_none_exists=False)
    return sum(1 + root.num_descendants() for root in manager.get_roots()) if manager else 0


def refuse_without_toolchain(setup: Setup) -> None:
    if setup.device == "cpu":
        if not shutil.which(compiler := os.environ.get("CXX", "g++")):
            raise CaseError(
                "unsupported",
                f"torch.compile needs a C++ compiler on the CPU, and there is no {compiler}. "
                "Install g++, or set CXX.",
            )
        return
    # Triton builds a launcher for its kernels.
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        raise CaseError(
            "unsupported",
            f"torch.compile needs a C compiler on a GPU, and there is no {' or '.join(compilers)}. "
            "Install gcc, or set CC.",
        )
    if not has_triton():
        raise CaseError(
            "unsupported",
            "torch.compile needs Triton on a GPU, and it is missing or cannot use this card",
        )


class Compiler:
    def __init__(self, setup: Setup, whole_step: bool) -> None:
        self._enabled, self._replays = setup.compiled, whole_step and not setup.low_memory
        # Loss scaling needs the fused optimizer to skip an update without waiting for the device,
        # and a compiled Adam counts its steps in float32.
        self.compiles_update = whole_step and not (setup.traits.scales_loss or setup.traits.double)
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

    def settings(self) -> dict[str, Setting]:
        """CUDA graphs are recorded in the second step at the earliest."""
        recorded = self._replays and cuda_graphs_recorded() > 0
        return {
            "graph_breaks": _graph_breaks() - self._harmless_breaks if self.has_compiled else 0,
            "cuda_graphs": recorded and _graphs_skipped() == self._skips_before,
        }

    def warnings(self) -> tuple[str, ...]:
        settings, found = self.settings(), []
        if settings["graph_breaks"]:
            found.append("torch.compile left parts of the model, such as any LSTM, uncompiled")
        if self._replays and not settings["cuda_graphs"]:
            found.append("torch.compile left parts of the step out of its CUDA graphs")
        return tuple(found) if self.has_compiled else ()


def _graph_breaks() -> int:
    return int(sum(counters["graph_break"].values()))


def _graphs_skipped() -> int:
    return int(counters["inductor"]["cudagraph_skips"])
