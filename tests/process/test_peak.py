"""The peak is measured in the worker, after the training."""

import pytest

import trainmark
from support.commands import BRIEFLY
from support.faults import faulty_python, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_crash_in_the_product_costs_only_the_share():
    python = {"numpy": faulty_python(workers.abort_in_the_product)}
    (result,) = trainmark.run("lenet", framework="numpy", python=python, **BRIEFLY)
    assert (result.status, result.peak_share) == ("ok", None)
    assert "SIGABRT during the matrix product" in result.peak_reason
