"""Which attention kernel JAX takes on a card."""

import functools
import re
from unittest import mock

import numpy as np
import pytest

from trainmark.models import layers

from .cards import (
    BACKWARD,
    FORWARD,
    H100,
    MI300,
    V100,
    configured,
    difference,
    fake_card,
    lowered,
    one_step,
    transformer,
    with_cudnn,
    words,
)
from .child import in_jax


@pytest.mark.parametrize(
    ("precision", "length", "causal"),
    [("bf16", 12, True), ("bf16", 197, False), ("fp16", 13, True)],
)
def test_attention_in_16_bits_is_cudnns_and_holds_no_scores(child, precision, length, causal):
    step, score, observed = lowered(child, transformer(causal=causal), words(length), precision)
    assert BACKWARD in step
    assert FORWARD in score
    assert not re.search(rf"tensor<[\dx]*x{length}x{length}x", step + score)
    assert (observed.attention_kernel, observed.warnings) == ("cudnn", ())


@pytest.mark.parametrize(
    ("precision", "card", "width", "warning"),
    [
        ("fp32", H100, 16, ""),
        ("fp16", V100, 16, ""),
        ("bf16", MI300, 16, ""),
        ("bf16", "8.0", 12, "multiple of 8"),
    ],
)
def test_attention_is_xlas_where_cudnn_has_no_kernel(child, precision, card, width, warning):
    step, score, observed = lowered(child, transformer(width), words(12), precision, card)
    assert "__cudnn" not in step + score
    assert observed.attention_kernel == "xla"
    assert [warning in each for each in observed.warnings] == [True] * bool(warning)


def test_a_head_that_cudnn_refuses_costs_only_its_own_layer_the_kernel(child):
    both = layers.Sequential(transformer(), layers.Dense(40, 36), layers.Attention(2))
    assert lowered(child, both, words(12), "bf16")[2].attention_kernel == "cudnn, xla"


@in_jax
def padding_error(causal):
    """What cuDNN is asked for, computed by XLA, against plain attention."""
    import jax

    from trainmark.backends.jax.attention import AttentionKernels

    configured("fp32")
    inputs = np.random.default_rng(0).normal(size=(2, 3, 48)).astype(jax.numpy.bfloat16)
    real = jax.nn.dot_product_attention

    def outcome(card):
        def attend(values):
            return AttentionKernels(fake_card(card)).attend(layers.Attention(2, causal), values)

        def both(values):
            outputs, backward = jax.vjp(attend, values)
            return jax.numpy.concatenate([outputs, *backward(outputs)], -1)

        return np.array(jax.jit(both)(inputs), np.float32)

    def by_xla(*parts, implementation, **options):
        assert (implementation, parts[0].shape[1]) == ("cudnn", 4)
        return real(*parts, **options)

    with mock.patch("jax.nn.dot_product_attention", by_xla):
        padded = outcome(H100)
    return float(np.abs(padded - outcome(V100)).max())


@pytest.mark.parametrize("causal", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_position_that_evens_an_odd_length_changes_no_result(child, causal):
    assert padding_error(child, causal) < 0.02


def test_a_kernel_that_fails_to_compile_gives_way_and_padded_words_change_nothing(child):
    # cuDNN's kernel passes JAX's checks here, and then cannot be compiled for a CPU.
    loss, change, scored, observed = one_step(child, transformer(), words(12), "bf16", H100)
    plain = one_step(child, transformer(), words(12), "bf16", tuning=False)
    assert observed.attention_kernel == "xla"
    assert "attention ran unfused" in observed.warnings[0]
    assert (observed.settings["padded_vocabulary"], observed.parameters) == (
        64,
        plain[3].parameters,
    )
    assert (loss, scored) == pytest.approx((plain[0], plain[0]), rel=1e-3)
    assert difference(change, plain[1]) < 0.01


@pytest.mark.slow
def test_attention_trains_in_fp16_on_a_cpu_too(child):
    loss, change, _, observed = one_step(child, transformer(), words(12), "fp16")
    exact = one_step(child, transformer(), words(12), "fp32")
    assert observed.layer_types == {("dense", "float16"), ("attention", "float16")}
    assert loss == pytest.approx(exact[0], rel=1e-3)
    assert difference(change, exact[1]) < 0.01


@in_jax
def retries_after(message):
    import jax

    from trainmark.backends.jax.attention import AttentionKernels

    kernels = AttentionKernels(fake_card(H100))
    inputs = jax.ShapeDtypeStruct((2, 4, 48), "bfloat16")
    with with_cudnn():
        jax.eval_shape(functools.partial(kernels.attend, layers.Attention(2)), inputs)
    return [kernels.fall_back(RuntimeError(message)) for _ in range(2)]


def test_the_unfused_kernel_is_tried_once_and_not_when_memory_ran_out(child):
    assert retries_after(child, "INTERNAL: No valid engine configs for Matmul_") == [True, False]
    assert retries_after(child, "Out of memory while trying to allocate 9GiB.") == [False, False]
