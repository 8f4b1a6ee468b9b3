"""A fault in JAX's collectives is caught."""

import trainmark
from support.commands import (
    sabotaged_python,
)


def test_verify_fails_when_gradients_are_summed_and_not_averaged():
    code = "import jax; jax.lax.pmean = jax.lax.psum"
    (row,) = trainmark.verify(
        "lenet", framework="jax", devices=2, optimizer="sgd", python={"jax": sabotaged_python(code)}
    )
    assert "float64 weights: off by" in row.reason
