"""A user's own Keras model."""

import contextlib
from typing import Any

import numpy as np
import tensorflow as tf

from trainmark.backends.base import Observed
from trainmark.backends.layer_types import narrowest
from trainmark.backends.tensorflow.feeder import TensorFlowFeeder
from trainmark.backends.tensorflow.strategy import TensorFlowStrategy
from trainmark.backends.tensorflow.trainer import TensorFlowTrainer
from trainmark.errors import CaseError
from trainmark.models.own import Native
from trainmark.models.weights import LazyWeights, Weights
from trainmark.schema.case import Device

_REWRITES = {
    "gpu": ["auto_mixed_precision"],
    "cpu": ["auto_mixed_precision_mkl", "auto_mixed_precision_onednn_bfloat16"],
}


class TensorFlowNativeTrainer(TensorFlowTrainer):
    def __init__(
        self, native: Native, feeder: TensorFlowFeeder, strategy: TensorFlowStrategy
    ) -> None:
        self._native = native
        if not hasattr(native.model, "compute_dtype"):
            raise CaseError("unsupported", "a TensorFlow model must be a Keras model or layer")
        if feeder.setup.compiled:
            _give_up_cudnn(native.model)
        optimizer = strategy.optimizer(feeder.setup, native.optimizer)
        super().__init__(feeder, strategy, [native.model], self._own_loss, optimizer)
        if strategy.distribution:
            self._make_variables(feeder)
        if native.step:
            self._step = strategy.step_function(self._own_step, self.setup.compiled)

    def _make_variables(self, feeder: TensorFlowFeeder) -> None:
        """A strategy cannot leave that to the first step, where Keras would do it."""
        native = self._native
        if native.step and self.setup.compiled:
            raise CaseError("unsupported", "XLA cannot compile an own 'step' over several replicas")
        if not native.model.built:
            first = feeder.place(
                native.batch if native.loader is None else next(iter(native.loader))
            )
            if native.loss:
                self._own_loss(first)
            else:
                with contextlib.suppress(Exception):  # Only a guess at what the model takes.
                    native.model(tf.nest.flatten(first)[0])
        if not native.model.built:
            raise CaseError("unsupported", "with an own 'step', replicas need a built model")
        self._optimizer.build(self._model.trainable_variables)

    def weights(self) -> Weights:
        named = {str(index): each for index, each in enumerate(self._model.trainable_variables)}
        return LazyWeights(named, lambda name: np.array(named[name], np.float32))

    def observe(self) -> Observed:
        _refuse_rewritten_types(self.setup.device)
        leaves = [each for each in _nested(self._native.model) if each.weights and not each._layers]
        # A model that multiplies no matrices has only its layers' policies to go by.
        seen = {dtype for _, dtype in self._watch.types}
        return self._observed(narrowest(seen or {layer.compute_dtype for layer in leaves}))

    def _traced_loss(self, batch: Any) -> Any:
        loss = super()._traced_loss(batch)
        self._watch.add_earlier_traces()
        return loss

    def _own_loss(self, batch: Any) -> Any:
        assert self._native.loss
        return tf.cast(self._native.loss(self._native.model, batch), self.setup.weight_dtype)

    def _own_step(self, batch: Any) -> Any:
        assert self._native.step
        self._note_trace()
        with self._watch.watching():
            loss = self._native.step(self._native.model, self._optimizer, batch)
        self._watch.add_earlier_traces()
        return loss


def _nested(model: Any) -> list[Any]:
    # Keras has no public walk over nested layers.
    return list(model._flatten_layers())


def _give_up_cudnn(model: Any) -> None:
    """On a GPU, Keras would give XLA cuDNN's recurrent kernel, which it cannot compile."""
    for layer in _nested(model):
        choice = getattr(layer, "use_cudnn", False)
        if choice is True:
            raise CaseError(
                "unsupported", f"XLA cannot compile {layer.name}, which has use_cudnn=True"
            )
        if choice == "auto":
            layer.use_cudnn, layer.supports_jit = False, True


def _refuse_rewritten_types(device: Device) -> None:
    """Grappler narrows a graph after it has been traced, where no type can be read back."""
    options = tf.config.optimizer.get_experimental_options()
    for name in _REWRITES[device]:
        if options.get(name):
            raise CaseError(
                "unsupported", f"the model turns {name} on, which hides its types. Use --precision"
            )
