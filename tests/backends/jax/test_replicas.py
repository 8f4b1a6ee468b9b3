"""A fault in JAX's collectives is caught."""

import trainmark
from support.faults import faulty_python, in_jax


def test_verify_fails_when_gradients_are_summed_and_not_averaged():
    python = faulty_python(in_jax.sum_gradients)
    (row,) = trainmark.verify(
        "lenet", framework="jax", devices=2, optimizer="sgd", python={"jax": python}
    )
    assert "float64 weights: off by" in row.reason
