"""Which attention kernel Paddle takes on a card."""

import contextlib
import functools
from unittest import mock

import pytest

from .child import in_paddle
from .trainers import attender, built, traced_in_bf16, trained, words


@contextlib.contextmanager
def card_with(paddle, **kernels):
    """Paddle's own choice of attention, as on a card that it believes to have these kernels."""
    from trainmark.backends.paddle.attention import fastest_kernels

    def can_use_flash(given):
        return "flash_attn" in kernels and given.dtype[0] == paddle.bfloat16

    sdpa = "paddle.nn.functional.sdpa"
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch(f"{sdpa}.can_use_flash_attention", can_use_flash))
        stack.enter_context(mock.patch(f"{sdpa}.can_use_mem_efficient_attention", lambda _: True))
        for name, kernel in kernels.items():
            stack.enter_context(mock.patch(f"paddle._C_ops.{name}", kernel))
        fastest_kernels.cache_clear()
        stack.callback(fastest_kernels.cache_clear)
        yield


def causal_attention(paddle, *parts):
    from paddle.nn.functional.flash_attention import _math_attention

    wide = [part.astype("float32") for part in parts[:3]]
    return _math_attention(*wide, causal=True)[0].astype(parts[0].dtype)


@in_paddle
def test_flash_attention_is_used_where_the_type_and_the_shape_allow(paddle):
    traced = []

    def flash(query, key, value, *_):
        if not paddle.in_dynamic_mode():
            traced.append((query.shape[-1], query.dtype))
            return query, None, None, None
        if query.shape[-1] > 192:
            raise OSError("(External) the backward pass of so wide a head needs an A100")
        return causal_attention(paddle, query, key, value), None, None, None

    with card_with(paddle, flash_attn=flash):
        _, *plain = (traced_in_bf16(paddle, attender(width), words(2, 3)) for width in (8, 12, 200))
    assert traced == [(8, paddle.bfloat16)]
    for seen in plain:
        assert seen.attention_kernel == "math"
        assert seen.layer_types == {("attention", "bfloat16"), ("dense", "bfloat16")}


@in_paddle
def test_a_fused_attention_kernel_is_named_by_paddles_count_of_its_launches(paddle):
    core, kernel = paddle.base.core, mock.Mock(side_effect=lambda query, *_: (query, None, None))
    counts = core.get_low_precision_op_list

    def is_efficient(backend, *_):
        return backend.name == "EFFICIENT_ATTENTION"

    def with_the_cards():
        return counts() | {"memory_efficient_attention": f"0,0,{kernel.call_count},0"}

    with (
        card_with(paddle, memory_efficient_attention=kernel),
        mock.patch("trainmark.backends.paddle.attention._works", is_efficient),
        mock.patch.object(core, "get_low_precision_op_list", with_the_cards),
    ):
        seen = trained(attender(), words(2, 3)).observe()
    assert seen.attention_kernel == "efficient"
    assert ("attention", "float32") in seen.layer_types


@in_paddle
def test_an_attention_kernel_that_fails_on_the_card_is_passed_over(paddle):
    def losses(kernel):
        with card_with(paddle, memory_efficient_attention=kernel):
            trainer = built(attender(), words(2, 3))
            kernel.reset_mock()
            trainer.train(2)
        return trainer.take_losses(), kernel.call_count

    def giving(outputs):
        return mock.Mock(side_effect=lambda *given: (outputs(*given), None, None))

    expected = pytest.approx(trained(attender(), words(2, 3), 2).take_losses())
    assert losses(giving(functools.partial(causal_attention, paddle))) == (expected, 2)
    assert losses(mock.Mock(side_effect=ValueError("no kernel was launched"))) == (expected, 0)
    assert losses(giving(lambda query, *_: query * 0)) == (expected, 0)


@in_paddle
def test_causal_attention_avoids_the_gpus_softmax_where_that_has_no_kernel(paddle):
    def fused_softmax(scores):
        assert scores.dtype != paddle.float64 and scores.shape[-1] % 8 == 0
        return paddle.nn.functional.softmax(scores + paddle.triu(scores * 0 - 1e4, 1))

    for length, precision, calls in ((35, "fp32", 0), (32, "fp64", 0), (32, "fp32", 1)):
        trainer = built(attender(), words(2, length), precision=precision)
        batch = trainer.feeder.place(words(2, length))
        expected = trainer.score(batch).loss
        with (
            mock.patch("paddle.get_device", return_value="gpu:0"),
            mock.patch("paddle.incubate.softmax_mask_fuse_upper_triangle") as softmax,
        ):
            softmax.side_effect = fused_softmax
            assert trainer.score(batch).loss == pytest.approx(expected)
        assert softmax.call_count == calls
