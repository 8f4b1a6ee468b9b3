"""Training through one call of Keras's `fit`, which a callback holds between windows."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainmark.backends.base import Setup
from trainmark.backends.tensorflow.trainer import TensorFlowTrainer
from trainmark.data.batches import Feed, Stream
from trainmark.models.weights import Weights

_PREFETCHED_BATCHES = 2


class _StopFitError(Exception):
    pass


class Gate(keras.callbacks.Callback):
    """Lets `fit` run a granted number of steps, and blocks it until the next grant.

    It acts at the start of a step: a callback on the end of one makes Keras wait for the device.
    """

    def __init__(self) -> None:
        super().__init__()
        self._steps_left = 0
        self._grants: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._pauses: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        while not self._steps_left:
            self._pauses.put(None)
            granted = self._grants.get()
            if granted is None:
                raise _StopFitError
            self._steps_left = granted
        self._steps_left -= 1

    def host(self, fit: Callable[[], object]) -> None:
        try:
            with contextlib.suppress(_StopFitError):
                fit()
                raise RuntimeError("fit ended before its steps were done")
        except BaseException as error:
            self._pauses.put(error)

    def grant(self, steps: int | None) -> None:
        self._grants.put(steps)

    def await_pause(self) -> None:
        error = self._pauses.get()
        if error:
            raise error


class FitModel(keras.Model):
    """Keras's own step, which also hands over each loss: its logs hold only a running mean."""

    loss_function: Callable[[Any, Any], Any]
    on_loss: Callable[[Any], None]

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        self._step_loss = self.loss_function(y, y_pred)
        return self._step_loss

    def train_step(self, data: Any) -> dict[str, Any]:
        return {**super().train_step(data), "step_loss": self._step_loss}

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is not None and not force:  # type: ignore[has-type]
            return
        super().make_train_function(force)
        run_step = self.train_function  # type: ignore[has-type]

        def run_step_and_report(iterator: Any) -> Any:
            logs = run_step(iterator)
            self.on_loss(logs.pop("step_loss"))
            return logs

        self.train_function = run_step_and_report


class FitTrainer(TensorFlowTrainer):
    def __init__(self, setup: Setup, device: str) -> None:
        super().__init__(setup, device)
        self._model.loss_function = self._traced_loss
        self._model.on_loss = lambda loss: self._losses.append(loss)
        self._model.compile(self._optimizer, jit_compile=setup.compiled, auto_scale_loss=False)
        self._fit: threading.Thread | None = None

    def start(self, weights: Weights, feed: Feed) -> None:
        self.close()
        self.reset(weights)
        dataset, gate = self._as_dataset(feed), Gate()

        def fit() -> None:
            self._model.fit(dataset, shuffle=False, verbose=0, callbacks=[gate])

        self._gate = gate
        self._fit = threading.Thread(target=gate.host, args=(fit,), daemon=True)
        self._fit.start()
        gate.await_pause()

    def train(self, steps: int) -> None:
        self._gate.grant(steps)
        self._gate.await_pause()

    def close(self) -> None:
        if self._fit:
            self._gate.grant(None)
            self._fit.join()
            self._fit = None

    def _make_model(self) -> Any:
        return FitModel(self._network.inputs, self._network.logits)

    def _as_dataset(self, feed: Feed) -> Any:
        setup = self._setup
        if not isinstance(feed, Stream):
            return tf.data.Dataset.from_tensors(self.place(feed)).repeat()

        def generate() -> Iterator[tuple[Any, Any]]:
            for inputs, labels in feed.open():
                yield inputs.astype(setup.weight_dtype, copy=False), labels.astype(np.int64)

        signature = (
            tf.TensorSpec((setup.batch_size, *setup.input_shape), setup.weight_dtype),
            tf.TensorSpec((setup.batch_size,), tf.int64),
        )
        dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
        return dataset.prefetch(_PREFETCHED_BATCHES)
