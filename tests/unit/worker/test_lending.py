"""A user's code may change its batch, and gets it whole again."""

from types import SimpleNamespace

import numpy as np
import pytest

from trainmark.backends.lending import Lender

CHANGES = {
    "pops": lambda batch: batch.parts.pop("x"),
    "crops": lambda batch: batch.parts.update(x=batch.parts["x"][1:]),
    "adds": lambda batch: batch.parts.update(mask=None),
    "takes a name": lambda batch: batch.names.pop(),
    "deletes an attribute": lambda batch: delattr(batch, "names"),
    "writes": lambda batch: batch.parts["x"].fill(7),
}


def new_lender():
    return Lender(np.copy, np.ndarray.tobytes)


@pytest.mark.parametrize("name", CHANGES)
def test_each_loan_is_as_the_batch_was_at_first(name):
    batch, lender = SimpleNamespace(parts={"x": np.zeros(2)}, names=["a", "b"]), new_lender()
    for _ in range(4):
        loan = lender.lend(batch)
        parts = {key: part.tolist() for key, part in loan.parts.items()}
        assert (parts, loan.names) == ({"x": [0, 0]}, ["a", "b"])
        CHANGES[name](loan)


def test_a_batch_that_is_left_alone_or_refuses_copies_is_passed_on_as_it_is():
    class Pair(tuple):
        def __new__(cls, x, y):
            return super().__new__(cls, (x, y))

    for kind in (lambda *both: both, Pair):
        batch, lender = kind(np.zeros(2), np.ones(2)), new_lender()
        lender.lend(batch)
        assert lender.lend(batch) is batch


def test_a_dictionary_survives_a_change_that_the_first_step_did_not_make():
    batch, lender = {"x": np.zeros(2)}, new_lender()
    lender.lend(batch)
    lender.lend(batch).clear()
    assert list(lender.lend(batch)) == ["x"]
