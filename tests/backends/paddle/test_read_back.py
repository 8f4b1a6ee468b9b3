"""Each layer's type, read from Paddle's operations."""

from dataclasses import replace

import numpy as np

from support import small_models
from trainmark import layers
from trainmark.data.feeds import Batch, Resident
from trainmark.models.layers import Translator
from trainmark.models.own import Native

from .child import in_paddle
from .trainers import ON_A_CPU, attender, configure, runtime, traced_in_bf16, trained, words


def images():
    return Batch(np.random.default_rng(0).random((2, 12, 12, 3), np.float32), np.arange(2))


def translator():
    core = Translator(
        source=layers.Embedding(9, 4),
        target=layers.Embedding(9, 4),
        forwards=layers.LSTM(4, 4),
        backwards=layers.LSTM(4, 4),
        start=layers.Dense(4, 4),
        key_score=layers.Dense(8, 1),
        query_score=layers.Dense(4, 1),
        cell=layers.LSTM(12, 4),
    )
    return layers.Sequential(core, layers.Dense(4, 9))


@in_paddle
def test_each_kind_of_layer_is_read_back(paddle):
    tied = layers.TiedEmbedding(layers.Embedding(9, 4), layers.Identity())
    for network, batch, kinds, kernel in (
        (small_models.vision(), images(), {"convolution", "attention", "dense"}, "math"),
        (tied, words(2, 3), {"dense"}, None),
        (translator(), words(2, 2, 3), {"recurrent", "dense"}, None),
    ):
        for precision, dtype in (("fp32", "float32"), ("fp64", "float64")):
            seen = trained(network, batch, precision=precision).observe()
            assert seen.layer_types == {(kind, dtype) for kind in kinds}
            assert (seen.compute_dtype, seen.attention_kernel) == (dtype, kernel)
            assert seen.collective_transport is None


@in_paddle
def test_nothing_watches_the_steps_after_the_first(paddle):
    trainer = trained(attender(), words(2, 3))
    counted = paddle.base.core.get_low_precision_op_list()
    trainer.train(1)
    assert "matmul_v2" in counted
    assert paddle.base.core.get_low_precision_op_list() == counted
    assert not any(layer._forward_post_hooks for layer in trainer._network.sublayers())


@in_paddle
def test_in_bf16_the_fused_lstm_is_seen_to_stay_float32(paddle):
    from trainmark.worker.readback import precision_warnings

    seen = traced_in_bf16(paddle, translator(), words(2, 2, 3))
    # The decoder's cell is made of plain products, which are narrowed.
    assert seen.layer_types == {
        ("dense", "bfloat16"),
        ("recurrent", "bfloat16"),
        ("recurrent", "float32"),
    }
    (warning,) = precision_warnings(replace(ON_A_CPU, precision="bf16"), seen)
    assert "recurrent layers in float32" in warning


@in_paddle
def test_a_float32_bias_does_not_hide_a_bf16_product(paddle):
    network = layers.Sequential(layers.Conv(3, 2, 3), layers.Flatten(), layers.Dense(200, 5))
    seen = traced_in_bf16(paddle, network, images())
    assert seen.layer_types == {("convolution", "bfloat16"), ("dense", "bfloat16")}
    assert (seen.compute_dtype, seen.compiler) == ("bfloat16", "to_static")


def own_model(paddle):
    class Own(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv, self.gru = paddle.nn.Conv1D(3, 3, 1), paddle.nn.GRU(4, 4)
            self.head = self.create_parameter([4, 1])

        def forward(self, rows):
            heads = self.gru(self.conv(rows))[0].unsqueeze(2)
            attended = paddle.nn.functional.scaled_dot_product_attention(heads, heads, heads)
            return attended @ self.head

    return Native(model=Own(), batch=paddle.ones([2, 3, 4]), loss=lambda own, x: own(x).mean())


@in_paddle
def test_a_users_model_is_read_back_functions_and_all(paddle):
    for compiled in (False, True):
        feeder = configure(compiled=compiled, channels_last=True)
        native = own_model(paddle)
        trainer = runtime().adopt(native, feeder)
        trainer.feed(Resident([native.batch]))
        trainer.train(1)
        seen = trainer.observe()
        kinds = ("convolution", "recurrent", "attention", "dense")
        assert seen.layer_types == {(kind, "float32") for kind in kinds}
        assert (seen.attention_kernel, seen.settings["channels_last"]) == ("math", False)
