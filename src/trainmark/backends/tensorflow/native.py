"""A user's own Keras model."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainmark.backends.base import Observed
from trainmark.backends.layer_types import narrowest
from trainmark.backends.native import (
    NativeTrainer,
    check_functions,
    check_loss,
    named_once,
    no_exchange_warning,
    no_gradient,
    untrained_warning,
)
from trainmark.backends.setup import Setup
from trainmark.backends.tensorflow.feeder import TensorFlowFeeder
from trainmark.backends.tensorflow.optimizers import held, unfused_types
from trainmark.backends.tensorflow.own_optimizers import (
    Several,
    optimizers_within,
    variables_within,
)
from trainmark.backends.tensorflow.strategy import TensorFlowStrategy
from trainmark.backends.tensorflow.trainer import TensorFlowTrainer
from trainmark.data.batches import copied
from trainmark.errors import CaseError
from trainmark.models.own import Native
from trainmark.models.weights import Array
from trainmark.schema.case import Device

_REWRITES = {
    "gpu": ["auto_mixed_precision"],
    "cpu": ["auto_mixed_precision_mkl", "auto_mixed_precision_onednn_bfloat16"],
}
# `tf.function` refuses code that changes its arguments. This runs only as that is traced.
_copied = tf.autograph.experimental.do_not_convert(copied)


class TensorFlowNativeTrainer(TensorFlowTrainer, NativeTrainer):
    def __init__(
        self, native: Native, feeder: TensorFlowFeeder, strategy: TensorFlowStrategy
    ) -> None:
        self.native = native
        check_functions(native)
        if not hasattr(native.model, "compute_dtype"):
            raise CaseError("unsupported", "a TensorFlow model must be a Keras model or layer")
        if feeder.setup.compiled:
            _give_up_cudnn(native.model)
        self._untrained = 0
        optimizer = strategy.optimizer(feeder.setup, _usable_optimizer(native, feeder.setup))
        super().__init__(feeder, strategy, [native.model], self._own_loss, optimizer)
        if strategy.distribution:
            self._make_variables(feeder)
        if native.step:
            self._step = strategy.step_function(self._own_step, self.setup.compiled)

    def _make_variables(self, feeder: TensorFlowFeeder) -> None:
        """A strategy cannot leave that to the first step, where Keras would do it."""
        native = self.native
        if native.step and self.setup.compiled:
            raise CaseError("unsupported", "XLA cannot compile an own 'step' over several replicas")
        # A model with no `build` of its own counts as built before its layers are.
        if not all(each.built for each in _nested(native.model)):
            first = feeder.place(
                native.batch if native.loader is None else next(iter(native.loader))
            )
            if native.loss:
                self._own_loss(first)
            else:
                with contextlib.suppress(Exception):  # Only a guess at what the model takes.
                    native.model(tf.nest.flatten(first)[0])
        if not self._model.trainable_variables:
            raise CaseError("unsupported", "with an own 'step', replicas need a built model")
        inner = optimizers_within(self._optimizer)
        for each in inner if native.optimizer is not None else [self._optimizer]:
            # Which variables each of several will get shows only in the step.
            if not getattr(each, "built", False) and not inner[1:]:
                each.build(self._variables())

    def trainable(self) -> dict[str, Any]:
        own = ((each.path, each) for each in self._model.trainable_variables)
        named = named_once(own, variables_within(self.native.optimizer))
        return {name: held(each) for name, each in named.items() if _is_trainable(each)}

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tf.convert_to_tensor(tensor))

    def assign(self, name: str, values: Array) -> None:
        self.trainable()[name].assign(values)

    def weight_types(self) -> set[str]:
        return {str(each.dtype) for each in self.native.model.weights}

    def update_idles(self) -> bool:
        inner = optimizers_within(self.native.optimizer)
        return bool(inner) and not any(float(each.learning_rate) for each in inner)

    def step_again(self) -> bool:
        if not self._fit:
            return super().step_again()
        self.train(1)
        self.take_losses()
        return True

    def observe(self) -> Observed:
        _refuse_rewritten_types(self.setup.device)
        leaves = [each for each in _nested(self.native.model) if each.weights and not each._layers]
        # A model that multiplies no matrices has only its layers' policies to go by.
        seen = {dtype for _, dtype in self._watch.types}
        settings = {}
        if unfused := " and ".join(unfused_types(self._optimizer)):
            settings["tunings_left_off"] = f"fused_optimizer, for {unfused} weights"
        dtype = narrowest(seen or {layer.compute_dtype for layer in leaves})
        observed = self._observed(dtype, **settings)
        warnings = observed.warnings + (untrained_warning(self._untrained),) * bool(self._untrained)
        if self.native.step and self.setup.context.replicas > 1 and not self._strategy.transport:
            warnings += (no_exchange_warning("has no all-reduce, such as an optimizer makes"),)
        count = sum(math.prod(each.shape) for each in self.trainable().values())
        return replace(observed, parameters=count, warnings=warnings)

    def _variables(self) -> list[Any]:
        # An optimizer that has been built refuses any others.
        variables = variables_within(self.native.optimizer) or super()._variables()
        return list({id(each): each for each in variables if _is_trainable(each)}.values())

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def _note_gradients(self, tape: Any, gradients: list[Any]) -> None:
        if all(each is None for each in gradients):
            raise no_gradient()
        # Under a strategy, the tape has each replica's own copies.
        if not self._strategy.distribution:
            known = {id(held(each)) for each in (*self._model.variables, *self._variables())}
            others = [each for each in tape.watched_variables() if id(each) not in known]
            self._untrained = sum(math.prod(each.shape) for each in others if each.trainable)

    def _traced_loss(self, batch: Any) -> Any:
        loss = super()._traced_loss(batch)
        self._watch.add_earlier_traces()
        return loss

    def _own_loss(self, batch: Any) -> Any:
        assert self.native.loss
        loss = self.native.loss(self.native.model, _copied(batch))
        # A tape takes the gradient of the sum.
        check_loss("loss", loss, any_shape=True)
        return tf.cast(loss, self.setup.weight_dtype)

    def _own_step(self, batch: Any) -> Any:
        assert self.native.step
        self._note_trace()
        with self._watch.watching():
            loss = self.native.step(self.native.model, self._optimizer, _copied(batch))
        check_loss("step", loss, any_shape=True)
        self._watch.add_earlier_traces()
        return loss


def _usable_optimizer(native: Native, setup: Setup) -> Any:
    own = native.optimizer
    if own is None or native.step or isinstance(own, keras.optimizers.Optimizer):
        return own
    if setup.mode == "fit" or setup.traits.scales_loss:
        need = "`fit`" if setup.mode == "fit" else f"{setup.precision}'s loss scaling"
        raise CaseError(
            "unsupported", f"{need} takes one Keras optimizer, and not a {type(own).__name__}"
        )
    return Several(own)


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def _is_trainable(variable: Any) -> bool:
    dtype = tf.as_dtype(variable.dtype)
    return bool(variable.trainable and (dtype.is_floating or dtype.is_complex))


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
