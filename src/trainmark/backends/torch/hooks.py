"""Counts the steps of an unchanged PyTorch script, whichever library runs its loop."""

import functools
import io
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter, _DatasetKind

from trainmark.backends.hooks import Aside, Listener, Training
from trainmark.backends.tally.counter import EagerCounter, ModuleFacts
from trainmark.backends.tally.events import Stream
from trainmark.backends.tally.tensors import mask_positions
from trainmark.backends.torch import changes, script_facts
from trainmark.errors import CaseError

# On a loader's iterator, which is never copied or saved.
_STREAM = "_trainmark_stream"
_LIGHTNING: dict[str, dict[str, Aside]] = {
    "loops.evaluation_loop": {"_EvaluationLoop.run": "evaluation"},
    "trainer.trainer": {"Trainer.save_checkpoint": "checkpoint"},
}
# By module: the functions that libraries call between steps.
_INTERLUDES: dict[str, dict[str, Aside]] = {
    "transformers.trainer": {
        "Trainer.evaluate": "evaluation",
        "Trainer.predict": "evaluation",
        "Trainer._save_checkpoint": "checkpoint",
        "Trainer.save_model": "checkpoint",
    },
    "transformers.modeling_utils": {"PreTrainedModel.save_pretrained": "checkpoint"},
    "peft.peft_model": {"PeftModel.save_pretrained": "checkpoint"},
    "accelerate.accelerator": {
        "Accelerator.save_state": "checkpoint",
        "Accelerator.save_model": "checkpoint",
    },
    "safetensors.torch": {"save_file": "checkpoint"},
    "torch.distributed.checkpoint.state_dict_saver": {
        "save": "checkpoint",
        "async_save": "checkpoint",
    },
    **{
        f"{package}.{module}": functions
        for package in ("lightning.pytorch", "pytorch_lightning")
        for module, functions in _LIGHTNING.items()
    },
}


class TorchCounter(EagerCounter):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self.loader_workers: int | None = None
        self.prefetched = 0
        self._compute_dtype: str | None = None
        self._has_updated = False
        self._stepping = 0

    def examine(self, module: Any, number: int) -> ModuleFacts | None:
        weights = list(module.parameters())
        if not weights:
            return None
        layers = list(module.modules())
        paddings = (layer.padding_idx for layer in layers if isinstance(layer, torch.nn.Embedding))
        return ModuleFacts(
            number,
            weakref.ref(next((each for each in weights if each.requires_grad), weights[0])),
            time_major=any(vars(layer).get("batch_first") is False for layer in layers),
            padding=next(paddings, None),
            masks=mask_positions(layers),
        )

    def is_computed(self, tensor: Any) -> bool:
        return getattr(tensor, "grad_fn", None) is not None

    def on_gradient(self, tensor: Any, then: Callable[..., None]) -> None:
        tensor.grad_fn.register_prehook(then)

    def version(self, tensor: Any) -> int:
        return int(tensor._version)

    def is_recomputing(self) -> bool:
        return bool(torch._C._current_graph_task_id() != -1)

    def on_graph(self, outputs: Sequence[Any]) -> None:
        if not (self._has_updated or self._compute_dtype):
            self._compute_dtype = script_facts.compute_dtype(outputs)

    def before_step(self) -> None:
        self._stepping += 1

    def after_step(self, optimizer: Any) -> None:
        """One that calls its base class's step, or wraps another, still makes one update."""
        self._stepping -= 1
        # A step that raised an error never ended, as when a script tries a batch that is too large.
        if self._stepping:
            self._stepping = max(0, _steps_under_way() - 1)
        if not self._stepping:
            self._has_updated = True
            self.on_update(optimizer)

    def compilations(self) -> int:
        return script_facts.compiled_graphs()

    def uncountable(self) -> str | None:
        return script_facts.shared_samples(self.trained_modules, self._optimized())

    def wait(self) -> None:
        # Asking another card would make a context on it.
        for device in script_facts.gpus_of(self._optimized()):
            torch.cuda.synchronize(device)

    def describe(self) -> Training:
        settings = {"compute_dtype": self._compute_dtype, "loader_workers": self.loader_workers}
        return script_facts.describe(
            self.trained_modules, self.optimizers, self._optimized(), settings, self.prefetched
        )

    def check(self) -> None:
        # A sharded weight would need the other ranks.
        plain = (w for w in self._optimized() if type(w.data) is torch.Tensor and not w.is_sparse)
        if any(w.untyped_storage().size() and w.isnan().any() for w in plain):
            raise CaseError("diverged", "its weights became NaN, so no real training was timed")

    def peak_gpu_bytes(self) -> int | None:
        devices = script_facts.gpus_of(self._optimized())
        return max(map(torch.cuda.max_memory_allocated, devices), default=None)

    def reset_peak_gpu_bytes(self) -> None:
        for device in script_facts.gpus_of(self._optimized()):
            torch.cuda.reset_peak_memory_stats(device)

    def _optimized(self) -> list[Any]:
        groups = (group for optimizer in self.optimizers for group in optimizer.param_groups)
        return [weight for group in groups for weight in group["params"]]


def install(listener: Listener) -> None:
    changes.apply_requested()
    counter = TorchCounter(listener)
    ours = [
        *_watch_modules(counter),
        *_watch_loaders(counter),
        *_watch_optimizers(counter),
        _watch_saving(counter),
    ]
    for name, functions in _INTERLUDES.items():
        listener.when_imported(name, functools.partial(_set_aside, counter, functions))
    listener.when_imported("torch._dynamo", functools.partial(_await_compiler, counter, ours))


def _watch_modules(counter: TorchCounter) -> list[Any]:
    """On the class: a hook on a model would be copied with it, and saved in its checkpoints."""
    call, train = torch.nn.Module.__call__, torch.nn.Module.train
    is_compiling = torch.compiler.is_compiling
    is_stock = call is getattr(torch.nn.Module, "_wrapped_call_impl", None)

    def _wrapped_call_impl(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (counter.inside or is_compiling()):
            return counter.call(call, module, args, kwargs)
        # As `call` would, but without one more frame for every layer.
        if is_stock and module._compiled_call_impl is None:
            return module._call_impl(*args, **kwargs)
        return call(module, *args, **kwargs)

    @functools.wraps(train)
    def set_mode(self: Any, mode: bool = True) -> Any:
        if is_compiling() or counter.inside or self.training == mode:
            return train(self, mode)
        counter.on_mode(self, mode)
        counter.inside = True
        try:
            return train(self, mode)
        finally:
            counter.inside = False

    torch.nn.Module.__call__, torch.nn.Module.train = _wrapped_call_impl, set_mode
    return [_wrapped_call_impl, set_mode]


def _watch_loaders(counter: TorchCounter) -> list[Any]:
    begin, advance = DataLoader.__iter__, _BaseDataLoaderIter.__next__
    choose, current = _BaseDataLoaderIter._next_index, threading.local()

    def open_loader(self: Any) -> Any:
        if not counter.inside:
            counter.loader_workers = max(counter.loader_workers or 0, self.num_workers)
            ready = self.num_workers * (self.prefetch_factor or 0)
            counter.prefetched = max(counter.prefetched, ready)
        stream = Stream(getattr(self.batch_sampler, "batch_size", None))
        iterator = counter.fetch(opening(stream), self, stream, brings_batch=False)
        if isinstance(iterator, _BaseDataLoaderIter):
            setattr(iterator, _STREAM, stream)
        return iterator

    def opening(stream: Stream) -> Callable[[Any], Any]:
        """Its workers are given their first indices before the iterator is known."""

        def run(loader: Any) -> Any:
            current.stream = stream
            try:
                return begin(loader)
            finally:
                current.stream = None

        return run

    def next_index(self: Any) -> Any:
        index = choose(self)
        stream = vars(current).get("stream") or vars(self).get(_STREAM)
        is_exact = self._auto_collation and self._dataset_kind == _DatasetKind.Map
        if stream and is_exact and getattr(self, "_in_order", True) and isinstance(index, list):
            stream.sizes.append(len(index))
        return index

    def next_batch(self: Any) -> Any:
        if not (stream := vars(self).get(_STREAM)):
            stream = vars(self)[_STREAM] = Stream(getattr(self._index_sampler, "batch_size", None))
        return counter.fetch(advance, self, stream)

    DataLoader.__iter__, _BaseDataLoaderIter.__next__ = open_loader, next_batch
    _BaseDataLoaderIter._next_index = next_index
    return [open_loader, next_batch, next_index]


def _watch_optimizers(counter: TorchCounter) -> list[Any]:
    def before(*_arguments: Any) -> None:
        counter.before_step()

    def after(optimizer: Any, *_arguments: Any) -> None:
        counter.after_step(optimizer)

    register_optimizer_step_pre_hook(before)
    register_optimizer_step_post_hook(after)
    return [before, after]


def _steps_under_way() -> int:
    file = torch.optim.Optimizer.profile_hook_step.__code__.co_filename
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(code.co_filename == file and "wrapper" in code.co_name for code in codes)


def _watch_saving(counter: TorchCounter) -> Any:
    save = torch.save

    @functools.wraps(save)
    def saving(*args: Any, **kwargs: Any) -> Any:
        # A tensor is pickled through a buffer, and a data set may keep a cache.
        if counter.inside or any(isinstance(each, io.BytesIO) for each in args[1:2]):
            return save(*args, **kwargs)
        with counter.listener.aside(counter, "checkpoint"):
            return save(*args, **kwargs)

    torch.save = torch.serialization.save = saving
    return saving


def _set_aside(counter: TorchCounter, functions: dict[str, Aside], module: ModuleType) -> None:
    for path, kind in functions.items():
        owner, _, name = path.rpartition(".")
        counter.listener.set_aside(counter, getattr(module, owner, module), name, kind)


def _await_compiler(counter: TorchCounter, functions: Sequence[Any], dynamo: Any) -> None:
    """Every optimizer imports it, but only a script that uses it should pay for the guards."""
    optimize = dynamo.optimize

    @functools.wraps(optimize)
    def first_use(*args: Any, **kwargs: Any) -> Any:
        if dynamo.optimize is first_use:
            dynamo.optimize = optimize
            _keep_from_compiler(counter, functions)
        return optimize(*args, **kwargs)

    dynamo.optimize = first_use


def _keep_from_compiler(counter: TorchCounter, functions: Sequence[Any]) -> None:
    """After a graph break, it would take up each frame that it meets, and ours with them."""
    frames = sys.modules["torch._dynamo.eval_frame"]
    for function in (*functions, EagerCounter.call, EagerCounter.fetch):
        frames.skip_code(function.__code__)
    for name in ("after_call", "on_mode", "is_recomputing", "before_step", "after_step"):
        setattr(counter, name, torch.compiler.disable(getattr(counter, name)))
