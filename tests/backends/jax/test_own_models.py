"""Mistakes in a model file that show only once its arrays are made."""

from pathlib import Path

import pytest

import trainmark


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (
            "import jax\nx = jax.numpy.ones((35, 2))\n"
            "def net(batch_size=2): return {'model': x, 'batch': x, 'loss': 1}",
            {},
            "first array has 35 rows",
        ),
        (
            "import jax\nx = jax.numpy.ones(4)\n"
            "def net(): return {'model': x, 'batch': x, 'loss': 1}",
            {"batch_size": 8},
            "give it a parameter 'batch_size'",
        ),
    ],
)
def test_a_batch_that_ignores_the_batch_size_is_explained(body, options, message):
    Path("mine.py").write_text(body)
    with pytest.raises(trainmark.InputError, match=message):
        trainmark.run("mine.py:net", **options)
