"""Each layer's type, read from JAX's program."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from support import small_models
from trainmark.backends.setup import Setup
from trainmark.data.feeds import Batch
from trainmark.errors import CaseError
from trainmark.models.catalog import MODELS
from trainmark.models.own import Native
from trainmark.worker import readback

from .cards import BACKWARD, H100, configured, lowered, products, runtime, with_cudnn
from .child import in_jax

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}


def batch_for(task, shape):
    kind = np.float32 if len(shape) == 3 else np.int32
    labels = shape[-1:] if task in ("next-word", "translation") else ()
    return Batch(np.zeros((2, *shape), kind), np.zeros((2, *labels), np.int32))


KINDS = {
    "vision": {"dense", "convolution", "attention"},
    "fcn5": {"dense"},
    **dict.fromkeys(
        ("lenet", "alexnet-cifar", "resnet20", "vgg16", "resnet50"),
        frozenset({"dense", "convolution"}),
    ),
    **dict.fromkeys(("lstm-ptb", "lstm-imdb", "seq2seq"), frozenset({"dense", "recurrent"})),
    "vit-s16": {"dense", "convolution", "attention"},
    "gpt2": {"dense", "attention"},
}
_QUICK = {("vision", "fp32"), ("vision", "fp16"), ("seq2seq", "bf16")}


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        pytest.param(name, precision, marks=() if (name, precision) in _QUICK else pytest.mark.slow)
        for name in KINDS
        for precision in DTYPES
    ],
)
def test_every_product_has_the_type_that_is_read_back(child, name, precision):
    if model := MODELS.get(name):
        network = model.build(model.input_shape, model.classes)
        batch = batch_for(model.task, model.input_shape)
    else:
        network, batch = small_models.vision(), batch_for("images", (12, 12, 3))
    step, _, observed = lowered(child, network, batch, precision)
    assert observed.layer_types == {(kind, DTYPES[precision]) for kind in KINDS[name]}
    assert observed.compute_dtype == DTYPES[precision]
    assert (observed.collective_transport, observed.warnings) == (None, ())
    fused = "attention" in KINDS[name] and precision != "fp32"
    assert (observed.attention_kernel == "cudnn") == (BACKWARD in step) == fused
    operands = {
        each
        for line in products(step)
        for each in re.findall(r"x([a-z]+\d+)>", line.split(" : ")[-1])
    }
    assert operands == {precision.replace("fp", "f")}
    assert {line.count("HIGHEST") for line in products(step)} == {2 * (precision == "fp32")}


@in_jax
def native_read_back(name, precision):
    import jax
    import jax.numpy as jnp

    def stack(weights, x):
        return jax.lax.scan(lambda h, w: (h @ w, None), x, jnp.stack([weights] * 3))[0]

    def recurrence(weights, x):
        turn = jax.jit(lambda h, row: (jnp.tanh(h @ weights + row), None))
        return jax.lax.scan(turn, x[0], x)[0]

    def by_hand(weights, x):
        return jax.nn.softmax(x @ weights @ x.mT) @ x

    def fused(weights, x):
        heads = (x @ weights)[:, :, None]
        return jax.nn.dot_product_attention(heads, heads, heads, implementation="cudnn")

    def wide_convolution(weights, x):
        wide = weights.astype("float32")[..., None]
        return jax.lax.conv((x @ weights).mT.astype("float32"), wide, (1,), "SAME")

    model = {
        "stack": stack,
        "recurrence": recurrence,
        "attention by hand": by_hand,
        "attention by JAX": lambda w, x: jax.nn.dot_product_attention(*[(x @ w)[:, :, None]] * 3),
        "attention by cuDNN": fused,
        "experts": lambda weights, x: x @ jnp.stack([weights] * 2),
        "wide convolution": wide_convolution,
        "stray": lambda weights, x: (x @ weights).astype("float16") @ weights.astype("float16"),
        "hasty": lambda weights, x: jnp.matmul(x, weights, precision="default"),
        "exact": lambda weights, x: jnp.matmul(x, weights, precision="highest"),
    }[name]
    # Like Muon, it multiplies matrices in float32.
    optimizer = SimpleNamespace(init=lambda _: (), update=lambda g, state, _: (g @ g.T @ g, state))
    native = Native(
        model=np.ones((8, 8), np.float32),
        loss=lambda weights, x: model(weights, x).sum(),
        optimizer=optimizer,
    )
    trainer = runtime().adopt(native, configured(precision, H100))
    trainer._last_batch = np.ones((2, 4, 8), np.float32)
    with with_cudnn():
        observed = trainer.observe()
    setup = Setup(**vars(trainer.setup) | {"device": "cpu"})
    try:
        readback.check_observed(setup, observed)
    except CaseError as error:
        return observed, f"{error.status}: {error.reason}"
    return observed, " ".join(observed.warnings + readback.precision_warnings(setup, observed))


@pytest.mark.parametrize(
    ("name", "kinds", "kernel"),
    [
        ("stack", {"dense"}, None),
        ("experts", {"dense"}, None),
        ("recurrence", {"recurrent"}, None),
        ("attention by hand", {"dense", "attention"}, "xla"),
        ("attention by JAX", {"dense", "attention"}, "xla"),
        ("attention by cuDNN", {"dense", "attention"}, "cudnn"),
    ],
)
def test_a_users_layers_are_read_from_their_program(child, name, kinds, kernel):
    observed, said = native_read_back(child, name, "bf16")
    assert observed.layer_types == {(kind, "bfloat16") for kind in kinds}
    assert (observed.attention_kernel, observed.compute_dtype, said) == (kernel, "bfloat16", "")


@pytest.mark.parametrize(
    ("name", "precision", "expected"),
    [
        ("wide convolution", "bf16", "not all of it is bf16: .* convolution layers in float32"),
        ("stray", "bf16", "unsupported: .*float16"),
        ("hasty", "fp32", "unsupported: asked for fp32, .* dense layers in tf32"),
        ("exact", "tf32", "not all of it is tf32: dense layers computed in full fp32"),
        ("hasty", "tf32", ""),
    ],
)
def test_a_users_layer_in_another_precision_is_reported(child, name, precision, expected):
    assert re.fullmatch(expected, native_read_back(child, name, precision)[1])
