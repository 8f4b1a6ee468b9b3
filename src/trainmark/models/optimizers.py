"""The optimizers, by PyTorch's formulas in every framework."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class SGD:
    lr: float
    momentum: float = 0.0
    # The longest that the gradients of all tensors together may be.
    clip: float | None = None


@dataclass(frozen=True)
class Adam:
    lr: float
    beta1: float = 0.9
    beta2: float = 0.999
    # Added to the bias-corrected root of the second moment.
    epsilon: float = 1e-8
    # Decoupled, and applied to every trainable tensor.
    decay: float = 0.0
    clip: float | None = None


Optimizer = SGD | Adam

OPTIMIZERS: dict[str, Optimizer] = {
    "sgd": SGD(0.01),
    "momentum": SGD(0.01, momentum=0.9),
    "adam": Adam(0.001),
    "adamw": Adam(3e-4, beta2=0.95, decay=0.1),
}


def optimizer_named(name: str, lr: float, clip: float | None = None) -> Optimizer:
    return replace(OPTIMIZERS[name], lr=lr, clip=clip)
