"""JAX's collectives, and the autotuning that its ranks share."""

import os
from types import SimpleNamespace

import pytest

import trainmark
from support.commands import free_port
from support.faults import faulty_python
from support.faults.in_jax import sum_gradients
from trainmark.schema.rank_context import RankContext

from .cards import (
    BACKWARD,
    FRACTION,
    H100,
    configured,
    for_cuda,
    runtime,
    shapes_only,
    transformer,
    with_cudnn,
    words,
)
from .child import Child, in_jax


def test_verify_fails_when_gradients_are_summed_and_not_averaged():
    python = faulty_python(sum_gradients)
    (row,) = trainmark.verify(
        "lenet", framework="jax", devices=2, optimizer="sgd", python={"jax": python}
    )
    assert "float64 weights: off by" in row.reason


@in_jax
def joined(rank, address, meeting_file):
    import jax

    runtime().join(
        RankContext(rank=rank, trainers=(address,) * 2, meeting_file=meeting_file), "cpu", 1
    )
    strategy = runtime()._strategy
    trainer = shapes_only(transformer(causal=False), words(13), configured("bf16", H100), strategy)
    with with_cudnn():
        step = for_cuda(trainer._step, trainer._state, strategy.global_batch(trainer._last_batch))
        observed = trainer.observe()
    runtime().barrier()
    return SimpleNamespace(
        step=step,
        observed=observed,
        variables=dict(os.environ),
        xla_caches=jax.config.jax_persistent_cache_enable_xla_caches,
    )


def join_pair(first, second, meeting_file=None):
    address = f"127.0.0.1:{free_port()}"
    with Child(**first) as zero, Child(**second) as one:
        for rank, each in enumerate((zero, one)):
            each.ask(joined, rank, address, meeting_file)
        return zero.answer(), one.answer()


@pytest.mark.slow
def test_hosts_autotune_alone_if_any_has_a_cache_of_the_users():
    flags = "--xla_gpu_autotune_level=3"
    cached, other = join_pair({"JAX_COMPILATION_CACHE_DIR": "mine"}, {"XLA_FLAGS": flags})
    assert cached.variables["JAX_COMPILATION_CACHE_DIR"] == "mine"
    assert cached.variables["XLA_FLAGS"] == "--xla_gpu_shard_autotuning=false"
    assert other.variables["XLA_FLAGS"] == f"{flags} --xla_gpu_shard_autotuning=false"
    assert (cached.xla_caches, other.variables[FRACTION]) == ("none", "0.9")
    assert BACKWARD in other.step
    assert (other.observed.attention_kernel, other.observed.collective_transport) == (
        "cudnn",
        "gloo",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "meeting_file"),
    [
        ({}, None),
        ({"JAX_COMPILATION_CACHE_DIR": "shared"}, "on one host"),
        ({"JAX_COMPILATION_CACHE_DIR": "x", "XLA_FLAGS": "--xla_gpu_shard_autotuning=true"}, None),
    ],
)
def test_autotuning_stays_shared_where_that_is_safe_or_the_users_choice(variables, meeting_file):
    for rank in join_pair(variables, variables, meeting_file):
        assert rank.variables.get("XLA_FLAGS") == variables.get("XLA_FLAGS")
