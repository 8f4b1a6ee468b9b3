"""Paddle's own optimizers, for a trainer or a server."""

from typing import Any

import paddle

from trainmark.models.optimizers import SGD, Optimizer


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
