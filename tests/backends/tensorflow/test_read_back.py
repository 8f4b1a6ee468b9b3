"""Each layer's type, read from TensorFlow's graph."""

from unittest import mock

import pytest

import trainmark
from support.commands import BRIEFLY
from trainmark.errors import CaseError
from trainmark.models.own import Native

from .trainers import PAIR, SEQUENCES, TREES, built, configured, traced


def adopted(make, step=None, **changes):
    import tensorflow as tf

    runtime, feeder = configured(**changes)
    loss = None if step else lambda model, batch: tf.reduce_mean(model(batch))
    with runtime.making_models():
        return runtime.adopt(Native(model=make(), batch=SEQUENCES, loss=loss, step=step), feeder)


def with_a_gpu_for_keras():
    from keras.src.backend.tensorflow import rnn

    return mock.patch.object(rnn, "_is_gpu_available", lambda: True)


def observed_tree(name, **changes):
    network, batch, _ = TREES[name]
    trainer = built(network, batch, **changes)
    traced(trainer, batch)
    return trainer.observe()


@pytest.mark.parametrize(
    ("name", "precision", "dtype"),
    [
        ("vision", "bf16", "bfloat16"),
        ("language", "bf16", "bfloat16"),
        ("tied head alone", "fp16", "float16"),
        ("lstm", "fp32", "float32"),
    ],
)
def test_each_kind_of_layer_in_a_tree_is_read_back(inside, name, precision, dtype):
    observed, kinds = inside(observed_tree, name, precision=precision), TREES[name][2]
    assert observed.layer_types == {(kind, dtype) for kind in kinds}
    assert observed.attention_kernel == ("unfused" if "attention" in kinds else None)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", "bfloat16"), ("fp16", "float16")])
def test_a_translator_is_narrow_in_every_layer(precision, dtype):
    options = {**BRIEFLY, "batch_size": 2, "seq_len": 4, "classes": 50, "precision": precision}
    (result,) = trainmark.run("seq2seq", framework="tensorflow", **options)
    settings = result.records[0].settings
    assert (settings["dense_dtype"], settings["recurrent_dtype"]) == (dtype, dtype)


def observed_on_cudnn(**changes):
    with with_a_gpu_for_keras():
        return observed_tree("lstm", **changes)


@pytest.mark.parametrize(
    ("changes", "dtype", "is_cudnn"),
    [
        ({"precision": "bf16"}, "float32", True),
        ({"precision": "fp16"}, "float16", True),
        ({"precision": "bf16", "compiled": True}, "bfloat16", False),
    ],
    ids=str,
)
def test_an_lstm_on_cudnn_is_not_called_bf16(inside, changes, dtype, is_cudnn):
    observed = inside(observed_on_cudnn, **changes)
    assert observed.layer_types == {("recurrent", dtype)}
    assert observed.settings["cudnn_rnn"] == is_cudnn


def keras_model(name):
    import keras
    import tensorflow as tf

    class Own(keras.layers.Layer):
        """Its policy says bf16, whatever it does."""

        def __init__(self, compute):
            super().__init__()
            self.compute, self.kernel = compute, self.add_weight((4, 4), autocast=False)
            self.dense = keras.layers.Dense(4)

        def call(self, inputs):
            return self.compute(self, self.dense(inputs))

    def widened(layer, values):
        return tf.cast(values, tf.float32) @ layer.kernel

    def attended(_, values):
        return tf.nn.softmax(tf.matmul(values, values, transpose_b=True) / 2) @ values

    def traced_earlier():
        function = tf.function(lambda values: widened(model, values))
        model = Own(lambda _, values: function(values))
        model(SEQUENCES)
        return model

    def functional():
        inputs = keras.Input(SEQUENCES.shape[1:])
        values = keras.layers.Conv1D(4, 1, dtype="float32")(inputs)
        values = keras.layers.MultiHeadAttention(2, 2, dropout=0.1)(values, values)
        return keras.Model(inputs, keras.layers.GRU(4, dtype="mixed_float16")(values))

    return {
        "widened": lambda: Own(widened),
        "own attention": lambda: Own(attended),
        "traced earlier": traced_earlier,
        "functional": functional,
        "lstm": lambda: keras.Sequential([keras.layers.Bidirectional(keras.layers.LSTM(4))]),
        "cudnn": lambda: keras.Sequential([keras.layers.LSTM(4, use_cudnn=True)]),
    }[name]()


def observed_native(name, has_step=False, **changes):
    import tensorflow as tf

    def step(model, optimizer, batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(batch))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    try:
        trainer = adopted(lambda: keras_model(name), step if has_step else None, **changes)
        traced(trainer, SEQUENCES)
        return trainer.observe()
    except CaseError as error:
        return error.status, error.reason


@pytest.mark.parametrize(
    ("name", "has_step", "types"),
    [
        ("widened", False, "dense:bfloat16 dense:float32"),
        ("traced earlier", False, "dense:bfloat16 dense:float32"),
        ("own attention", False, "dense:bfloat16 attention:bfloat16"),
        (
            "functional",
            True,
            "convolution:float32 dense:bfloat16 attention:bfloat16 recurrent:float16",
        ),
    ],
)
def test_a_keras_model_is_labelled_by_its_tensors_and_not_its_policy(inside, name, has_step, types):
    observed = inside(observed_native, name, has_step, precision="bf16")
    assert {":".join(pair) for pair in observed.layer_types} == set(types.split())
    assert observed.attention_kernel == ("unfused" if "attention" in types else None)


def test_replicas_with_an_own_step_are_read_back_too(inside):
    observed = inside(observed_native, "own attention", True, context=PAIR)
    assert observed.layer_types == {("dense", "float32"), ("attention", "float32")}
    assert observed.collective_transport == "local ring"


def compiled_with_a_gpu(name):
    with with_a_gpu_for_keras():
        return observed_native(name, compiled=True)


def test_xla_is_not_given_the_cudnn_lstm_of_a_keras_model(inside):
    assert inside(compiled_with_a_gpu, "lstm").settings["cudnn_rnn"] is False
    status, reason = inside(compiled_with_a_gpu, "cudnn")
    assert status == "unsupported"
    assert "use_cudnn=True" in reason


def observed_under_grapplers_rewrite():
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})
    try:
        return observed_native("widened")
    finally:
        tf.config.optimizer.set_experimental_options(
            {"auto_mixed_precision_onednn_bfloat16": False}
        )


def test_a_model_that_has_its_graph_narrowed_later_is_not_called_fp32(inside):
    assert inside(observed_under_grapplers_rewrite)[0] == "unsupported"
