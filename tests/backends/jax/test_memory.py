"""JAX's share of a card, its peak, and running out."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.backends.setup import Tree
from trainmark.data.feeds import Resident
from trainmark.models import layers
from trainmark.models.weights import initial_weights
from trainmark.worker.failures import as_failure

from .cards import FRACTION, OLDER_FRACTION, configured, runtime, words
from .child import in_jax


@in_jax
def allocator_options(variables=None):
    """By jaxlib's own reading of the variables."""
    from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

    kind = type(runtime())
    if variables is None:
        return generate_pjrt_gpu_plugin_options()
    others = {k: v for k, v in os.environ.items() if k != FRACTION}
    with mock.patch.dict(os.environ, others | variables, clear=True):
        kind()
        return generate_pjrt_gpu_plugin_options()


def test_jax_may_take_the_whole_card_even_without_tunings(child):
    assert allocator_options(child)["memory_fraction"] == 0.95
    options = allocator_options(child, FRAMEWORKS["jax"].default_variables)
    assert (options["memory_fraction"], options["preallocate"]) == (0.95, False)


@pytest.mark.parametrize("name", [FRACTION, OLDER_FRACTION])
def test_the_users_share_of_the_card_stands_under_either_name(child, name):
    assert allocator_options(child, {name: "0.4"})["memory_fraction"] == 0.4


@in_jax
def status_of(message, share_held=0.1):
    import jax

    statistics = {"bytes_limit": 1000, "pool_bytes": int(1000 * share_held)}
    card = SimpleNamespace(memory_stats=lambda: statistics)
    with mock.patch.object(runtime(), "_device", card, create=True):
        return as_failure(jax.errors.JaxRuntimeError(message), runtime(), False).status


@pytest.mark.parametrize(
    "message",
    [
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 16.98GiB.",
        "INTERNAL: Error dispatching computation: Out of memory allocating 140737488355328 bytes.",
        "INTERNAL: Autotuning failed for HLO: %fusion = f32[8] with error: Failed to profile "
        "configs: Out of memory while trying to allocate 16.98GiB.",
        "UNKNOWN: Failed to determine best cudnn convolution algorithm for: %conv Original error: "
        "Failed to allocate request for 528.00MiB (553648128B) on device ordinal 0",
        "RESOURCE_EXHAUSTED: Underlying backend ran out of memory trying to instantiate command "
        "buffer with 40 (total of 3 alive graphs in the process).",
        "INTERNAL: Failed to allocate 1048576 bytes for new constant",
        "INTERNAL: Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "INTERNAL: NCCL operation ncclCommInitRankConfig() failed: unhandled cuda error. Last NCCL "
        "warning(error) log entry (may be unrelated) 'Cuda failure 2 'out of memory''.",
    ],
)
def test_xlas_failures_to_allocate_are_oom(child, message):
    assert status_of(child, message) == "oom"


@pytest.mark.parametrize(
    "message",
    [
        "RESOURCE_EXHAUSTED: Shared memory size limit exceeded: requested 262144, available: 49152",
        "NOT_FOUND: No valid config found! Shared memory size limit exceeded: requested 262144",
        "RESOURCE_EXHAUSTED: Received message larger than max (5242880 vs. 4194304)",
        "RESOURCE_EXHAUSTED: /cache/entry; No space left on device",
        "INTERNAL: CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered",
        "Out of memory errors are not handled by this model",
    ],
)
def test_an_error_that_only_mentions_memory_is_not_oom_even_on_a_full_card(child, message):
    assert status_of(child, message, share_held=1) == "failed"


@pytest.mark.parametrize(
    "message",
    [
        "INTERNAL: Failed to initialize BLAS support",
        "FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above.",
        "INTERNAL: Autotuning failed for HLO: %dot with error: NOT_FOUND: No valid config found!",
        "INTERNAL: NCCL operation ncclGroupEnd() failed: unhandled cuda error",
    ],
)
def test_a_library_that_gives_up_is_oom_only_on_a_full_card(child, message):
    assert [status_of(child, message, held) for held in (0.1, 1)] == ["failed", "oom"]


@in_jax
def peaks(statistics):
    """Before and after the reset, and how often the two shapes of batch were compiled."""
    import jax

    network = layers.Sequential(layers.Embedding(40, 16), layers.Dense(16, 1000))
    own = type(runtime())()
    trainer = own.build(Tree(network, (500,)), configured("fp32"))
    trainer.reset(initial_weights(network, 0))
    trainer.feed(Resident([words(500), words(4)]))
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    trainer.train(4)
    own._device = SimpleNamespace(memory_stats=lambda: statistics)
    before = own.peak_gpu_bytes()
    own.reset_peak_gpu_bytes()
    return before, own.peak_gpu_bytes(), sum("backend_compile" in name for name in events)


def test_trainings_peak_is_the_largest_steps_buffers_without_the_autotuners(child):
    held, logits = 10**6, 2 * 500 * 1000 * 4
    before, after, compiles = peaks(child, {"peak_bytes_in_use": 9 * 10**9, "bytes_in_use": held})
    assert (before, compiles) == (9 * 10**9, 2)
    assert held + logits <= after < held + 5 * logits


@pytest.mark.slow
def test_an_allocator_that_keeps_no_figures_gives_no_peak(child):
    assert peaks(child, None)[:2] == (None, None)
