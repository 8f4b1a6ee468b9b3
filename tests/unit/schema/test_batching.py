import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.records import CASE
from trainmark import InputError
from trainmark.schema.batching import Batching


def test_weak_scaling_holds_the_batch_of_a_device():
    batching = Batching(32).on(devices=4, nodes=2)
    assert (batching.per_device, batching.global_size, batching.replicas) == (32, 256, 8)


def test_strong_scaling_holds_the_global_batch():
    batching = Batching(32, scaling="strong").on(devices=4, nodes=2)
    assert (batching.per_device, batching.global_size) == (4, 32)


def test_a_global_batch_must_divide():
    with pytest.raises(InputError, match="10 does not divide among 4 devices"):
        Batching(10, 4, 1, "strong").case_fields()


@given(
    st.integers(1, 99), st.integers(1, 8), st.integers(1, 8), st.sampled_from(["weak", "strong"])
)
def test_a_case_gives_back_the_batching_that_it_was_given(share, devices, nodes, scaling):
    batching = Batching(share * devices * nodes, devices, nodes, scaling)
    case = CASE.with_batching(batching)
    assert case.batching == batching
    assert case.global_batch_size == case.batch_size * devices * nodes
