"""PyTorch's own optimizers, for a trainer or a server."""

from typing import Any

import torch

from trainmark.models.optimizers import SGD, Optimizer


def make_optimizer(spec: Optimizer, parameters: list[Any], fuses: bool) -> Any:
    fused = True if fuses else None
    if not isinstance(spec, SGD):
        kind = torch.optim.AdamW if spec.decay else torch.optim.Adam
        betas = (spec.beta1, spec.beta2)
        return kind(parameters, spec.lr, betas, spec.epsilon, spec.decay, fused=fused)
    optimizer = torch.optim.SGD(parameters, spec.lr, spec.momentum, fused=fused)
    if spec.momentum:
        # Fused SGD leaves its buffers uninitialised if loss scaling skips its first update.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer
