"""Paddle's own optimizers, for a trainer or a server, and users' optimizers in all their forms."""

from dataclasses import replace
from typing import Any

import paddle

from trainmark.backends.native import held_by, members, unusable_optimizer
from trainmark.models.optimizers import SGD, Adam, Optimizer


class Several:
    """Optimizers, wrappers and schedules that are stepped in turn, as one optimizer."""

    def __init__(self, optimizers: Any, parameters: list[Any]) -> None:
        self._members = members(optimizers)
        for each in self._members:
            if not hasattr(each, "step"):
                raise unusable_optimizer(each, "step()")
        self._clearing = [each for each in self._members if hasattr(each, "clear_grad")]
        self._parameters = parameters

    def clear_grad(self, set_to_zero: bool) -> None:
        for each in self._clearing:
            # A wrapper need not take that choice.
            each.clear_grad()
        if not self._clearing:
            for parameter in self._parameters:
                parameter.clear_gradient()

    def step(self, *closure: Any) -> None:
        for each in self._members:
            each.step(*closure if each in self._clearing else ())


def make_sparse_adamw(spec: Adam, parameters: list[Any], sparse: list[Any]) -> Several:
    """Paddle's AdamW has no kernel for sparse gradients, and would read past them."""
    optimizers = [make_optimizer(replace(spec, decay=0.0), sparse)]
    if dense := [each for each in parameters if not any(each is other for other in sparse)]:
        optimizers.append(make_optimizer(spec, dense))
    return Several(optimizers, parameters)


def optimizers_within(own: Any) -> list[Any]:
    return held_by(own, lambda each: isinstance(each, paddle.optimizer.Optimizer))


def weights_within(own: Any) -> list[Any]:
    """Those of Paddle's optimizers, or else those that a hand-written one holds."""
    lists = [getattr(each, "_parameter_list", None) for each in optimizers_within(own)]
    return held_by(lists if any(lists) else own, _is_weight)


def _is_weight(value: Any) -> bool:
    return isinstance(value, paddle.Tensor) and not value.stop_gradient and value.is_leaf


def make_optimizer(spec: Optimizer, parameters: list[Any]) -> Any:
    clip = paddle.nn.ClipGradByGlobalNorm(spec.clip) if spec.clip else None
    common = {"parameters": parameters, "grad_clip": clip}
    if isinstance(spec, SGD):
        if spec.momentum:
            return paddle.optimizer.Momentum(spec.lr, spec.momentum, **common)
        return paddle.optimizer.SGD(spec.lr, **common)
    arguments = (spec.lr, spec.beta1, spec.beta2, spec.epsilon)
    if spec.decay:
        return paddle.optimizer.AdamW(*arguments, weight_decay=spec.decay, **common)
    return paddle.optimizer.Adam(*arguments, **common)
