"""A user's own `paddle.nn.Layer`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import paddle

from trainmark.backends.base import Observed
from trainmark.backends.feeder import Feeder
from trainmark.backends.lending import Lender
from trainmark.backends.native import (
    NativeTrainer,
    check_functions,
    check_loss,
    named_once,
    no_gradient,
    undecayed_warning,
)
from trainmark.backends.paddle import optimizers
from trainmark.backends.paddle.all_reduce import WithLoss
from trainmark.backends.paddle.kernel_log import dtype_name
from trainmark.backends.paddle.rehearsal import after_backward
from trainmark.backends.paddle.strategy import PaddleStrategy
from trainmark.backends.paddle.trainer import PaddleTrainer
from trainmark.errors import CaseError
from trainmark.models.optimizers import Adam
from trainmark.models.own import Native
from trainmark.models.weights import Array
from trainmark.schema.record import Setting


class PaddleNativeTrainer(PaddleTrainer, NativeTrainer):
    """Only the first step shows which weights exist, and how they get their gradients.

    So the wrapper for replicas and trainmark's optimizer are made there.
    """

    def __init__(self, native: Native, feeder: Feeder, strategy: PaddleStrategy) -> None:
        check_functions(native)
        if not isinstance(native.model, paddle.nn.Layer):
            raise CaseError(
                "failed",
                f"the 'model' is a {type(native.model).__name__}, and must be a paddle.nn.Layer. "
                "Put several in an nn.LayerDict or nn.LayerList",
            )
        super().__init__([], feeder, strategy)
        self.native, self._model, self._optimizer = native, native.model, native.optimizer
        self._model.train()
        self._optimized = optimizers.weights_within(native.optimizer)
        for weight in self._model.parameters():
            # Under `LazyGuard`, weights are declared and left empty.
            if not weight._is_initialized():
                weight.initialize()
            if not (weight.is_floating_point() or weight.is_complex()):
                # They get no gradient in any case, and `DataParallel` would refuse them.
                weight.trainable = False
        self._compiled_parts = "forward, backward"
        # Its layers keep the layout that the user gave them.
        self._channels_last = False
        self._settings: dict[str, Setting] = {}
        self._warnings: tuple[str, ...] = ()
        self._backward_passes = 0
        # By id. A GAN's step unfreezes each half of the model only for its turn.
        self._unfrozen: set[int] = set()
        self._plain: Callable[[Any], Any]
        self._lender = Lender(_clone, _version)
        self._step = self._first_own_step if native.step else self._first_step

    def step(self, batch: Any) -> paddle.Tensor:
        return self._step(batch)

    def trainable(self) -> dict[str, Any]:
        named = named_once(self._model.named_parameters(), self._optimized)
        # BatchNorm's running statistics are parameters too, which stop their gradients.
        return {
            name: each
            for name, each in named.items()
            if not each.stop_gradient or id(each) in self._unfrozen
        }

    def to_numpy(self, tensor: Any) -> Array:
        # NumPy has no bfloat16.
        wide = tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor
        return np.asarray(wide.numpy())

    def assign(self, name: str, values: Array) -> None:
        weight = self.trainable()[name]
        weight.set_value(paddle.to_tensor(values).astype(weight.dtype))

    def weight_types(self) -> set[str]:
        return set(map(dtype_name, self._model.parameters()))

    def update_idles(self) -> bool:
        inner = optimizers.optimizers_within(self.native.optimizer)
        return bool(inner) and not any(each.get_lr() for each in inner)

    def without_gradient(self) -> set[str]:
        unreached = getattr(self._optimizer, "without_gradient", ())
        return {name for name, each in self.trainable().items() if id(each) in unreached}

    def step_again(self) -> bool:
        before = self._backward_passes
        with after_backward(self._note_backward):
            self.step(self._last_batch)
        return not before or self._backward_passes > before

    def observe(self) -> Observed:
        if not self.setup.compiled:
            # One more pass, since parts that the user has compiled would show no kernels.
            paddle.jit.enable_to_static(False)
            with self._strategy.exchanging(), self._autocast(), self._kernels.watching(self._model):
                self._plain(self._lender.lend(self._last_batch))
            paddle.jit.enable_to_static(True)
        observed = super().observe()
        settings = observed.settings | self._settings
        warnings = self._warnings + self._strategy.warnings
        return replace(observed, settings=settings, warnings=warnings)

    def _trainable(self) -> list[Any]:
        return list(self.trainable().values())

    def _note_backward(self) -> None:
        self._backward_passes += 1
        self._unfrozen.update(map(id, self._trainable()))

    def _start_compiling(self) -> None:
        self._compile(self._model)
        self._unwatched = self._model if self.setup.compiled else None

    def _first_own_step(self, batch: Any) -> paddle.Tensor:
        step, optimizer = self.native.step, self._optimizer
        assert step
        with self._autocast():
            self._strategy.rehearse(
                self._model,
                self._trainable,
                lambda model: step(model, optimizer, self._lender.lend(batch)),
            )
        self._start_compiling()
        self._plain = partial(step, self._strategy.wrap_model(self._model), optimizer)
        noting = after_backward(self._note_backward)
        with self._strategy.exchanging(), noting, self._forward_context():
            loss = self._plain(self._lender.lend(batch))
        check_loss("step", loss)
        self._step = self._later_own_step
        return paddle.to_tensor(loss).detach()

    def _later_own_step(self, batch: Any) -> paddle.Tensor:
        with self._strategy.exchanging(), self._forward_context():
            return paddle.to_tensor(self._plain(self._lender.lend(batch))).detach()

    def _first_step(self, batch: Any) -> paddle.Tensor:
        assert self.native.loss
        strategy = self._strategy
        self._plain = partial(self.native.loss, self._model)
        strategy.rehearse(
            WithLoss(self._model, self._plain),
            self._trainable,
            lambda model: self._backward(self._checked_loss(model, batch)),
        )
        self._model.clear_gradients(set_to_zero=False)
        self._start_compiling()
        self._forward = strategy.wrap_loss(self._model, self._plain, may_skip_weights=True)
        if not strategy.updates_locally:
            # The servers hand out rank 0's weights.
            self._start_optimizer()
        with strategy.exchanging():
            loss = self._checked_loss(self._forward, batch)
            self._backward(loss)
        self._choose_optimizer()
        self._first_update(batch)
        return loss.detach()

    def _later_step(self, batch: Any) -> paddle.Tensor:
        with self._strategy.exchanging():
            return super().step(self._lender.lend(batch))

    def _checked_loss(self, forward: Callable[[Any], Any], batch: Any) -> Any:
        with self._forward_context():
            loss = forward(self._lender.lend(batch))
        check_loss("loss", loss)
        if getattr(loss, "stop_gradient", True) or not self._trainable():
            raise no_gradient()
        return loss

    def _choose_optimizer(self) -> None:
        own, trained, spec = self.native.optimizer, self._trainable(), self.setup.optimizer
        if own is not None and not isinstance(own, paddle.optimizer.Optimizer):
            self._optimizer = optimizers.Several(own, trained)
        elif self._optimizer is None:
            sparse = [p for p in trained if p.grad is not None and p.grad.is_selected_rows()]
            if sparse and isinstance(spec, Adam) and spec.decay:
                self._optimizer = optimizers.make_sparse_adamw(spec, trained, sparse)
                self._settings["sparse_optimizer"] = "Adam"
                self._warnings = (undecayed_warning("Adam"),)
            else:
                self._start_optimizer()
        if self._scaler and isinstance(self._optimizer, optimizers.Several):
            raise CaseError(
                "unsupported", "Paddle's loss scaling takes one optimizer, without a wrapper"
            )

    def _first_update(self, batch: Any) -> None:
        self._step = self._later_step
        try:
            self._update()
        except TypeError as error:
            # Such as LBFGS, whose signature a wrapper may hide.
            if "closure" not in str(error):
                raise
            self._step, self._settings["optimizer_closure"] = self._closure_step, True
            self._step(batch)

    def _closure_step(self, batch: Any) -> paddle.Tensor:
        losses = []

        def closure() -> paddle.Tensor:
            self._optimizer.clear_grad(set_to_zero=True)
            with paddle.enable_grad(), self._autocast():
                loss = self._forward(self._lender.lend(batch))
            loss.backward()
            losses.append(loss.detach())
            # Replicas that saw different losses would search for different lengths of time.
            return self._strategy.mean_loss(loss)

        with self._strategy.exchanging():
            self._optimizer.step(closure)
        return losses[0]


def _clone(array: Any) -> Any:
    return array.clone() if paddle.is_tensor(array) and array.stop_gradient else array


def _version(array: Any) -> object:
    if not (paddle.is_tensor(array) and array.is_dense()):
        return None
    # Reshaping in place leaves the version as it is.
    return array.inplace_version, tuple(array.shape)
