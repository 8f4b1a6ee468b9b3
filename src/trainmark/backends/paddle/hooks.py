"""Counts the steps of an unchanged PaddlePaddle script, in its own loop or in `Model.fit`."""

import functools
import io
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import paddle
from paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase
from paddle.jit.dy2static.program_translator import StaticFunction

from trainmark.backends.hooks import Listener, Training
from trainmark.backends.paddle.view import VIEW
from trainmark.backends.tally.counter import EagerCounter, ModuleFacts
from trainmark.backends.tally.events import Stream
from trainmark.backends.tally.tensors import mask_positions
from trainmark.backends.view import when_defined
from trainmark.errors import CaseError


class PaddleCounter(EagerCounter):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self.loader_workers: int | None = None
        self.prefetched = 0
        self.is_in_backward = False
        # Within a `to_static` function, the optimizers that it has stepped.
        self.deferred: list[Any] | None = None

    def examine(self, module: Any, number: int) -> ModuleFacts | None:
        weights = module.parameters()
        if not weights:
            return None
        layers = module.sublayers(include_self=True)
        paddings = (each._padding_idx for each in layers if isinstance(each, paddle.nn.Embedding))
        weight = next((each for each in weights if not each.stop_gradient), weights[0])
        return ModuleFacts(
            number,
            weakref.ref(weight),
            time_major=any(vars(layer).get("time_major") is True for layer in layers),
            padding=next(paddings, None),
            masks=mask_positions(layers),
        )

    def is_computed(self, tensor: Any) -> bool:
        return isinstance(tensor, paddle.Tensor) and not (tensor.stop_gradient or tensor.is_leaf)

    def on_gradient(self, tensor: Any, then: Callable[..., None]) -> None:
        tensor._register_grad_hook(then)

    def version(self, tensor: Any) -> int:
        return int(tensor.inplace_version)

    def is_recomputing(self) -> bool:
        return self.is_in_backward

    def compilations(self) -> int:
        return VIEW.compilations()

    def uncountable(self) -> str | None:
        groups = getattr(paddle.distributed.fleet.fleet, "_hcg", None)
        ways = ("get_model", "get_pipe", "get_sep")
        if groups and any(getattr(groups, f"{way}_parallel_world_size")() > 1 for way in ways):
            return "its ranks split one model, and so share their samples"
        return None

    def wait(self) -> None:
        VIEW.wait(None)

    def describe(self) -> Training:
        training = VIEW.describe()
        weights = {
            id(each): each for module in self.trained_modules for each in module.parameters()
        }
        weights |= {id(each): each for each in self._optimized()}
        return replace(
            training,
            parameters=sum(int(each.size) for each in weights.values()) or None,
            prefetched=self.prefetched,
            settings={
                **training.settings,
                "compiler": "to_static" if self.compilations() else "off",
                "optimizer": ", ".join(sorted({type(each).__name__ for each in self.optimizers})),
                "loader_workers": self.loader_workers,
            },
        )

    def check(self) -> None:
        held = (each for each in self._optimized() if each._is_initialized())
        if any(each.astype("float32").isnan().any() for each in held):
            raise CaseError("diverged", "its weights became NaN, so no real training was timed")

    def peak_gpu_bytes(self) -> int | None:
        return VIEW.peak_gpu_bytes()

    def reset_peak_gpu_bytes(self) -> None:
        VIEW.reset_peak_gpu_bytes()

    def _optimized(self) -> list[Any]:
        listed = (each for optimizer in self.optimizers for each in optimizer._parameter_list or ())
        groups = (each["params"] if isinstance(each, dict) else [each] for each in listed)
        return [weight for group in groups for weight in group]


def install(listener: Listener) -> None:
    counter = PaddleCounter(listener)
    _watch_layers(counter)
    _watch_static_functions(counter)
    _watch_backward(counter)
    _watch_loaders(counter)
    _watch_optimizers(counter)
    _watch_saving(counter)
    for name in ("evaluate", "predict", "eval_batch"):
        listener.set_aside(counter, paddle.Model, name, "evaluation")


def _watch_layers(counter: PaddleCounter) -> None:
    layer = paddle.nn.Layer
    call, train, evaluate = layer.__call__, layer.train, layer.eval

    def __call__(self: Any, /, *inputs: Any, **kwargs: Any) -> Any:
        if counter.inside:
            return call(self, *inputs, **kwargs)
        return counter.call(call, self, inputs, kwargs)

    @functools.wraps(train)
    def set_training(self: Any, *mode: bool, **keywords: bool) -> Any:
        training = all((*mode, *keywords.values()))
        if not counter.inside and self.training != training:
            counter.on_mode(self, training)
        return train(self, *mode, **keywords)

    @functools.wraps(evaluate)
    def set_evaluating(self: Any) -> Any:
        if not counter.inside and self.training:
            counter.on_mode(self, False)
        return evaluate(self)

    layer.__call__, layer.train, layer.eval = __call__, set_training, set_evaluating


def _watch_static_functions(counter: PaddleCounter) -> None:
    """The compiler would take up the hooks of any layer or optimizer that these call."""
    call = StaticFunction.__call__

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if counter.inside:
            return call(self, *args, **kwargs)
        stepped: list[Any] = []
        counter.inside, counter.deferred = True, stepped
        try:
            result = call(self, *args, **kwargs)
        finally:
            counter.inside, counter.deferred = False, None
        for optimizer in stepped:
            counter.on_update(optimizer)
        return result

    StaticFunction.__call__ = __call__


def _watch_backward(counter: PaddleCounter) -> None:
    """Layers whose activations were dropped are called again in it."""
    plain = paddle.Tensor.backward

    @functools.wraps(plain)
    def backward(*args: Any, **kwargs: Any) -> Any:
        counter.is_in_backward = True
        try:
            return plain(*args, **kwargs)
        finally:
            counter.is_in_backward = False

    paddle.Tensor.backward = backward


def _watch_loaders(counter: PaddleCounter) -> None:
    begin = paddle.io.DataLoader.__iter__
    streams: weakref.WeakKeyDictionary[Any, Stream] = weakref.WeakKeyDictionary()

    def open_loader(self: Any) -> Any:
        if not counter.inside:
            counter.loader_workers = max(counter.loader_workers or 0, self.num_workers)
            # Even without workers, a thread reads ahead.
            ready = max(1, self.num_workers) * self.prefetch_factor
            counter.prefetched = max(counter.prefetched, ready)
        stream = Stream(getattr(self.batch_sampler, "batch_size", None))
        iterator = counter.fetch(begin, self, stream, brings_batch=False)
        streams[iterator] = stream
        return iterator

    def watched(advance: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda self: counter.fetch(advance, self, streams.get(self) or Stream(None))

    paddle.io.DataLoader.__iter__ = open_loader
    for kind in _DataLoaderIterBase.__subclasses__():
        kind.__next__ = watched(kind.__next__)


def _watch_optimizers(counter: PaddleCounter) -> None:
    # One that calls its base class's step, or wraps another optimizer, still makes one update.
    stepping: list[None] = []

    def watched(update: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(update)
        def updating(self: Any, *args: Any, **kwargs: Any) -> Any:
            stepping.append(None)
            try:
                result = update(self, *args, **kwargs)
            finally:
                stepping.pop()
            # In a static graph, `minimize` only adds the update to the program.
            if not stepping and paddle.in_dynamic_mode():
                (counter.on_update if counter.deferred is None else counter.deferred.append)(self)
            return result

        return updating

    def watch(kind: Any) -> None:
        for name in {"step", "minimize"} & vars(kind).keys():
            setattr(kind, name, watched(vars(kind)[name]))
        for subclass in kind.__subclasses__():
            watch(subclass)

    def __init_subclass__(kind: Any, /, **keywords: Any) -> None:
        super(base, kind).__init_subclass__(**keywords)
        watch(kind)

    base: Any = paddle.optimizer.Optimizer
    watch(base)
    base.__init_subclass__ = classmethod(__init_subclass__)


def _watch_saving(counter: PaddleCounter) -> None:
    def watched(save: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(save)
        def saving(*args: Any, **kwargs: Any) -> Any:
            # A data set may keep a cache, and a buffer is no checkpoint.
            if counter.inside or any(isinstance(each, io.BytesIO) for each in args[1:2]):
                return save(*args, **kwargs)
            with counter.listener.aside(counter, "checkpoint"):
                return save(*args, **kwargs)

        return saving

    for path in VIEW.checkpoint_writers:
        when_defined(
            counter.listener,
            path,
            lambda owner, name: setattr(owner, name, watched(getattr(owner, name))),
        )
