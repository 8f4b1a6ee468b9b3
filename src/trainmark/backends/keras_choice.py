"""Keras 3 runs on several frameworks, and a model's file may choose one."""

import contextlib
import os
import sys
from collections.abc import Iterator

from trainmark.errors import CaseError

_VARIABLE = "KERAS_BACKEND"
# On the others, a model's weights are not what `loss(model, batch)` can be differentiated by.
_TRAINED_ON = ("tensorflow", "torch")


def backend_of(model: object) -> str | None:
    """None for anything but a Keras layer or model."""
    keras = sys.modules.get("keras")
    return keras.backend.backend() if keras and isinstance(model, keras.layers.Layer) else None


def check_keras_model(model: object) -> None:
    if (backend := backend_of(model)) and backend not in _TRAINED_ON:
        raise CaseError(
            "unsupported",
            f"Keras runs on {backend} here, and trainmark trains a Keras model only on "
            f"{' or '.join(_TRAINED_ON)}. Set {_VARIABLE} to one of those. For JAX, return the "
            "model's weights, and a loss that uses `stateless_call`",
        )


@contextlib.contextmanager
def watching_keras_choice() -> Iterator[list[str]]:
    """Gives a warning if what it encloses names a backend when Keras already has another."""
    warnings: list[str] = []
    keras = sys.modules.get("keras")
    # Out of the way, so that a default of the file's shows too.
    ours = os.environ.pop(_VARIABLE, None) if keras else None
    try:
        yield warnings
    finally:
        chosen = os.environ.get(_VARIABLE)
        if ours:
            os.environ[_VARIABLE] = ours
    if keras and chosen and chosen != (used := keras.backend.backend()):
        warnings.append(
            f"the model's file asks for {_VARIABLE}={chosen}, but Keras ran on {used}. "
            "Assign the variable before Keras is imported"
        )
