"""Counts the updates of `fit` and `train_on_batch`, and of an eager loop over a Keras optimizer.

It wraps the model's train function. A callback would make Keras wait for the device after each
batch, or else be run in another thread, and it would never see a batch's size.
"""

import functools
import inspect
import math
import traceback
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from typing import Any

import keras

from trainmark.backends.hooks import Counted, Counter, Listener, Training
from trainmark.backends.keras.batches import BatchWatcher
from trainmark.backends.view import view_of, when_defined
from trainmark.errors import CaseError

_WATCHERS = {
    "tensorflow": ("tf_data", "TensorFlowBatchWatcher"),
    "jax": ("batches", "JaxBatchWatcher"),
    "torch": ("batches", "BatchWatcher"),
}
_CHECKPOINT_WRITERS = (
    "keras:Model.save",
    "keras:Model.save_weights",
    "keras:Model.export",
    "keras:saving.save_model",
    "keras:models.save_model",
    "keras:callbacks.ModelCheckpoint._save_model",
    "keras:callbacks.BackupAndRestore._save_model",
    "keras:callbacks.OrbaxCheckpoint._save_checkpoint",
)


class _Accumulation:
    """Turns an optimizer's batches into updates."""

    def __init__(self, optimizer: Any) -> None:
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        self.size = getattr(optimizer, "gradient_accumulation_steps", None) or 1
        # A resumed optimizer may be part of the way to its next update.
        self._batches = int(optimizer._iterations.numpy()) if self.size > 1 else 0

    def updates(self, batches: int) -> int:
        updates, self._batches = divmod(self._batches % self.size + batches, self.size)
        return updates


class KerasCounter(Counter):
    def __init__(self, listener: Listener, backend: str) -> None:
        self._listener, self._view = listener, view_of(backend)
        module, name = _WATCHERS[backend]
        watcher = getattr(import_module(f"trainmark.backends.keras.{module}"), name)
        self._batches: BatchWatcher = watcher(listener)
        self._model: Callable[[], Any] = lambda: None
        self._earlier: weakref.WeakSet[Any] = weakref.WeakSet()
        self._optimizer: Any = None
        self._logs: Any = None
        self._doubt: str | None = None
        self._compilations = 0
        self._prefetched = 0
        self._plain_apply = keras.optimizers.Optimizer.apply

    def install(self) -> None:
        self._watch_train_functions()
        self._watch_optimizers()
        self._watch_predictions()
        for name in ("evaluate", "test_on_batch"):
            self._listener.set_aside(self, keras.Model, name, "evaluation")
        for path in _CHECKPOINT_WRITERS:
            when_defined(self._listener, path, self._set_aside)

    def wait(self) -> None:
        if self._view.has_started():
            self._view.wait(self._logs)

    def count(self) -> Counted:
        seen = self._batches
        reason = self._doubt
        if seen.unsized and not reason:
            reason = "the arrays of a batch differ in length, so its samples cannot be told"
        counted = Counted(
            samples=None if reason else seen.samples,
            reason=reason,
            input_wait_seconds=seen.wait_seconds,
            compilations=self._compilations,
        )
        seen.samples, seen.unsized, seen.wait_seconds = 0, 0, None
        return counted

    def describe(self) -> Training:
        training, model = self._view.describe(), self._model()
        optimizer = self._optimizer if model is None else model.optimizer
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        settings = dict(training.settings)
        if optimizer is not None:
            settings["optimizer"] = type(optimizer).__name__
        if model is not None:
            settings |= {
                "compute_dtype": str(model.compute_dtype),
                "compiler": "jit_compile" if model.jit_compile else "off",
                "trainable_parameters": _size(model.trainable_weights),
                "steps_per_execution": model.steps_per_execution,
            }
        return replace(
            training,
            versions={**training.versions, "keras": keras.__version__},
            parameters=None if model is None else _size(model.weights),
            prefetched=self._prefetched,
            settings=settings,
        )

    def check(self) -> None:
        loss = self._logs.get("loss") if isinstance(self._logs, dict) else None
        if loss is not None and not bool(keras.ops.all(keras.ops.isfinite(loss))):
            raise CaseError("diverged", "the script's loss is no longer a finite number")

    def peak_gpu_bytes(self) -> int | None:
        return self._view.peak_gpu_bytes()

    def reset_peak_gpu_bytes(self) -> None:
        self._view.reset_peak_gpu_bytes()

    def _set_aside(self, owner: object, name: str) -> None:
        self._listener.set_aside(self, owner, name, "checkpoint")

    def _watch_train_functions(self) -> None:
        make, fit = keras.Model.make_train_function, keras.Model.fit

        @functools.wraps(make)
        def make_train_function(model: Any, *arguments: Any, **keywords: Any) -> Any:
            before = model.train_function
            made = make(model, *arguments, **keywords)
            if model.train_function is not before:
                model.train_function = self._counted(model, model.train_function)
            return made

        @functools.wraps(fit)
        def fitting(*arguments: Any, **keywords: Any) -> Any:
            data = arguments[1] if arguments[1:] else keywords.get("x")
            self._prefetched = self._listener.guarded(_queue_length, data) or 0
            return fit(*arguments, **keywords)

        keras.Model.make_train_function, keras.Model.fit = make_train_function, fitting

    def _counted(self, model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
        # From here on it would count twice, and a compiler would take it up with the step.
        keras.optimizers.Optimizer.apply = self._plain_apply
        accumulation = _Accumulation(model.optimizer)

        def train_function(*arguments: Any) -> Any:
            if model is not self._model():
                self._turn_to(model)
            seen, compilations = self._batches.batches, self._view.compilations()
            returned, self._logs = self._batches.call(function, model, *arguments)
            self._compilations += self._view.compilations() != compilations
            batches = self._batches.batches - seen
            if not batches:
                self._doubt = "this version of Keras does not show its batches"
            if updates := accumulation.updates(batches or model.steps_per_execution):
                self._listener.on_update(self, updates)
            return returned

        return train_function

    def _turn_to(self, model: Any) -> None:
        self._listener.on_training()
        if model in self._earlier:
            self._doubt = "several models are updated in turn, perhaps on the same samples"
        self._earlier.add(model)
        self._model = weakref.ref(model)

    def _watch_optimizers(self) -> None:
        apply = self._plain_apply
        accumulation: _Accumulation

        @functools.wraps(apply)
        def applying(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
            nonlocal accumulation
            if self._view.is_tracing():
                return apply(optimizer, *arguments, **keywords)
            if self._optimizer is None:
                self._listener.on_training()
                self._optimizer, accumulation = optimizer, _Accumulation(optimizer)
                self._doubt = "the script has its own loop, whose batches Keras does not see"
            returned = apply(optimizer, *arguments, **keywords)
            # Of several optimizers, as in a GAN, the first marks the steps.
            if optimizer is self._optimizer and accumulation.updates(1):
                self._listener.on_update(self)
            return returned

        keras.optimizers.Optimizer.apply = applying

    def _watch_predictions(self) -> None:
        """From a callback they are evaluation. Elsewhere they may be making the next batch."""
        plain, calls_back = keras.Model.predict, inspect.getfile(keras.callbacks.CallbackList)

        @functools.wraps(plain)
        def predict(*arguments: Any, **keywords: Any) -> Any:
            frames = traceback.walk_stack(inspect.currentframe())
            if all(frame.f_code.co_filename != calls_back for frame, _ in frames):
                return plain(*arguments, **keywords)
            with self._listener.aside(self, "evaluation"):
                return plain(*arguments, **keywords)

        keras.Model.predict = predict


def _queue_length(data: Any) -> int:
    """The batches that it holds ready. A `tf.data` pipeline does not say."""
    if isinstance(data, keras.utils.PyDataset):
        return int(data.max_queue_size) if data.workers > 1 or data.use_multiprocessing else 0
    # PyTorch's DataLoader. A table might have columns of these names.
    known = getattr(data, "__dict__", {})
    return int(known.get("num_workers", 0) * (known.get("prefetch_factor") or 0))


def _size(weights: Iterable[Any]) -> int:
    return sum(math.prod(each.shape) for each in weights)


def install(listener: Listener) -> None:
    # Keras 2 has another train function, and the other backends do not train.
    if hasattr(keras, "ops") and (backend := keras.backend.backend()) in _WATCHERS:
        KerasCounter(listener, backend).install()
