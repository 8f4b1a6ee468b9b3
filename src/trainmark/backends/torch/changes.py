"""Changes that `explain` tries on a user's PyTorch code, from inside its process."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, IterableDataset

from trainmark.backends.framework import CHANGE_VARIABLE

_PREFETCH = 2
# By the id of the model, which each keeps alive.
_COMPILED: dict[int, Any] = {}


def apply_requested() -> None:
    """Before the user's code makes a loader or calls a model, and before any counting hooks."""
    change, _, count = os.environ.get(CHANGE_VARIABLE, "").partition("=")
    if change == "workers":
        _give_workers(int(count))
    elif change == "bf16":
        _around_models(_in_bfloat16)
    elif change == "compile":
        from torch._dynamo.eval_frame import skip_code

        # After a graph break, the compiler would take up these frames too.
        for function in (_around_models(_compiled), _compiled):
            skip_code(function.__code__)


def _give_workers(count: int) -> None:
    make = DataLoader.__init__

    @functools.wraps(make)
    def with_workers(self: Any, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        # Each worker would go through the whole of an iterable data set.
        if self.num_workers < count and not isinstance(self.dataset, IterableDataset):
            self.num_workers, self.prefetch_factor = count, self.prefetch_factor or _PREFETCH
            # The loader refuses to have this assigned once it is made.
            vars(self)["persistent_workers"] = True

    DataLoader.__init__ = with_workers


def _around_models(change: Callable[..., Any]) -> Callable[..., Any]:
    """A model is a module with weights, called from outside any other."""
    call, thread = torch.nn.Module.__call__, threading.local()

    def _wrapped_call_impl(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or getattr(thread, "inside", False):
            return call(module, *args, **kwargs)
        # A checkpointed layer that the backward pass runs again is still inside its model.
        if torch._C._current_graph_task_id() != -1 or next(module.parameters(), None) is None:
            return call(module, *args, **kwargs)
        thread.inside = True
        try:
            return change(module, *args, **kwargs)
        finally:
            thread.inside = False

    torch.nn.Module.__call__ = _wrapped_call_impl
    return _wrapped_call_impl


def _in_bfloat16(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(next(model.parameters()).device.type, torch.bfloat16):
        outputs = model(*args, **kwargs)
    # The script's own loss expects the type that it had.
    return tree_map_only(
        torch.Tensor, lambda each: each.float() if each.dtype == torch.bfloat16 else each, outputs
    )


def _compiled(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    # `model.compile()` would compile nothing of a plain `Sequential`.
    if id(model) not in _COMPILED:
        _COMPILED[id(model)] = torch.compile(model)
    return _COMPILED[id(model)](*args, **kwargs)
