"""The logits of a large vocabulary, padded and taken in chunks."""

from unittest import mock

import numpy as np
import pytest

from support import small_models

from .child import in_paddle
from .trainers import configure, trained, words


@in_paddle
def test_a_padded_vocabulary_changes_no_result(paddle):
    network = small_models.language()["model"]
    with mock.patch("paddle.matmul", wraps=paddle.matmul) as matmul:
        padded = trained(network, words(2, 6), 2, device="gpu")
    plain = trained(network, words(2, 6), 2)
    assert matmul.call_args.args[1].shape == [64, 16]
    assert padded.take_losses() == pytest.approx(plain.take_losses())
    assert padded.observe().parameters == plain.observe().parameters
    for name, values in plain.weights().items():
        np.testing.assert_allclose(padded.weights()[name], values, atol=1e-6)


@in_paddle
def test_a_mixed_step_takes_its_loss_in_chunks_and_a_compiled_one_pads_too(paddle):
    network, functional = small_models.language()["model"], paddle.nn.functional
    expected = pytest.approx(trained(network, words(2, 6), 2).take_losses())
    with (
        mock.patch("trainmark.backends.paddle.loss._CHUNK_LOGITS", 40 * 5),
        mock.patch.object(functional, "cross_entropy", wraps=functional.cross_entropy) as each,
    ):
        assert (
            trained(network, words(2, 6), 2, device="gpu", precision="bf16").take_losses()
            == expected
        )
    assert [len(call.args[0]) for call in each.call_args_list] == [5, 5, 2] * 2
    assert trained(network, words(2, 6), 2, device="gpu", compiled=True).take_losses() == expected


@in_paddle
def test_16_bit_logits_are_never_all_widened_at_once(paddle):
    from trainmark.backends.paddle import loss

    configure()
    core, values = paddle.base.core, np.random.default_rng(0).random((4, 65, 500), np.float32)
    labels = paddle.to_tensor(np.arange(-1, 259).reshape(4, 65))

    def backward(chunked):
        logits = paddle.to_tensor(values).astype("bfloat16").detach()
        logits.stop_gradient = False
        core.host_memory_stat_reset_peak_value("Allocated", 0)
        before = core.host_memory_stat_current_value("Allocated", 0)
        with mock.patch.object(loss, "_CHUNK_LOGITS", 500 * 16):
            mean = loss.cross_entropy(logits, labels, "mean", chunked)
        peak = core.host_memory_stat_peak_value("Allocated", 0) - before
        mean.backward()
        return float(mean), logits.grad.astype("float32").numpy(), peak / values.size

    (whole, gradient, most), (in_chunks, same, least) = backward(False), backward(True)
    assert in_chunks == pytest.approx(whole)
    np.testing.assert_array_equal(same, gradient)
    # Four bytes of each are the softmax, which the backward pass needs.
    assert least < 7 < 8 <= most
