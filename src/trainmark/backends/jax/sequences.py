"""Whether a JAX model scans along a batch's first axis, with its samples along the second."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from trainmark.data.batches import map_arrays
from trainmark.models.own import Native


def is_time_major(native: Native, batch: Any, samples: int) -> bool:
    """Whether the first scan that carries a matrix carries that many rows."""
    try:
        traced = jax.make_jaxpr(native.run)(map_arrays(np.asarray, batch))
    except Exception:  # The first step will meet the same fault, and report it.
        return False
    for scan in _scans(traced.jaxpr):
        shapes = [each.aval.shape for each in scan.outvars[: scan.params.get("num_carry")]]
        if rows := {shape[0] for shape in shapes if len(shape) > 1}:
            return samples in rows and scan.params["length"] != samples
    return False


def _scans(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        if equation.primitive.name == "scan":
            yield equation
        elif inner := equation.params.get("jaxpr"):
            yield from _scans(getattr(inner, "jaxpr", inner))
