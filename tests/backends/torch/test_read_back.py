"""Each layer's type and kernel, read from PyTorch's modules."""

from dataclasses import replace

import pytest
import torch

from support import small_models
from trainmark.backends.torch import runtime
from trainmark.data.feeds import Batch, Resident
from trainmark.errors import CaseError
from trainmark.models.own import Native
from trainmark.models.weights import initial_weights
from trainmark.worker import readback

from .trainers import BF16, RECURRENT, feeder_of, stepped


def test_each_kind_of_layer_and_the_attention_kernel_are_read_back():
    images = Batch(torch.randn(2, 12, 12, 3), torch.tensor([0, 1]))
    observed = stepped(small_models.vision(), batch=images).observe()
    kinds = ("dense", "convolution", "attention")
    assert readback.layer_settings(observed) == {f"{kind}_dtype": "bfloat16" for kind in kinds}
    assert (observed.attention_kernel, observed.collective_transport) == ("flash", None)


def test_the_unfused_attention_kernel_is_named_and_computes_in_float32():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        observed = stepped(small_models.language()["model"]).observe()
    assert observed.attention_kernel == "math"
    assert readback.precision_warnings(BF16, observed) == (
        "not all of it is bf16: the framework computed attention layers in float32",
    )


@pytest.fixture
def with_cudnns_autocast(monkeypatch):
    """Under autocast, a GPU's LSTM takes float16 whichever type was asked for."""
    real = torch._VF.lstm

    def lstm(inputs, state, weights, *options, **named):
        if torch.is_autocast_enabled("cpu"):
            inputs, state = inputs.half(), [each.half() for each in state]
            weights = [each.half() for each in weights]
        with torch.autocast("cpu", enabled=False):
            outputs = real(inputs, state, weights, *options, **named)
        seen.append(outputs[0].dtype)
        return outputs

    seen = []
    monkeypatch.setattr(torch, "lstm", lstm)
    monkeypatch.setattr(torch._VF, "lstm", lstm, raising=False)
    return seen


def test_a_built_in_lstm_is_bf16_even_where_autocast_would_make_it_fp16(with_cudnns_autocast):
    narrow = stepped(RECURRENT)
    assert with_cudnns_autocast == [torch.bfloat16]
    assert ("recurrent", "bfloat16") in narrow.observe().layer_types
    start = initial_weights(RECURRENT, 0)
    for name, expected in stepped(RECURRENT, replace(BF16, precision="fp32")).weights().items():
        change = expected - start[name]
        assert abs(narrow.weights()[name] - expected).max() < 0.05 * abs(change).max()


class Mixed(torch.nn.Module):
    def __init__(self, lstm_dtype):
        super().__init__()
        self.lstm = torch.nn.LSTM(8, 8, dtype=lstm_dtype)
        self.block = torch.nn.TransformerEncoderLayer(8, 2, 8, dropout=0.0)

    def forward(self, inputs):
        with torch.autocast("cpu", enabled=False):
            states = self.lstm(inputs.to(self.lstm.weight_hh_l0.dtype))[0]
        return self.block(states.float()).sum()


def observe_own(model, setup=BF16):
    native = Native(model=model, batch=torch.randn(2, 3, 8), loss=lambda own, batch: own(batch))
    trainer = runtime.TorchRuntime().adopt(native, feeder_of(setup))
    trainer.feed(Resident([native.batch]))
    trainer.train(1)
    return replace(trainer.observe(), threads=None)


def test_an_own_layer_that_stays_wide_is_named_and_one_of_another_16_bit_type_is_refused():
    wide = observe_own(Mixed(torch.float32))
    readback.check_observed(BF16, wide)
    assert (wide.attention_kernel, ("attention", "bfloat16") in wide.layer_types) == ("flash", True)
    assert "recurrent layers in float32" in readback.precision_warnings(BF16, wide)[0]
    for precision, other in (("bf16", "float16"), ("fp16", "bfloat16")):
        setup = replace(BF16, precision=precision)
        with pytest.raises(CaseError, match=f"recurrent layers in {other}") as raised:
            readback.check_observed(setup, observe_own(Mixed(getattr(torch, other)), setup))
        assert raised.value.status == "unsupported"


def test_attention_that_hides_its_kernel_still_trains():
    class Differentiates(torch.nn.Linear):
        def forward(self, inputs):
            def attend(rows):
                return torch.nn.functional.scaled_dot_product_attention(rows, rows, rows).sum()

            return super().forward(torch.func.grad(attend)(inputs)).sum()

    assert observe_own(Differentiates(8, 8)).attention_kernel == "unknown"


def test_layers_that_cannot_be_seen_are_warned_of():
    class Scripted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.jit.trace(torch.nn.Linear(8, 8), torch.randn(1, 8))

        def forward(self, inputs):
            return self.inner(inputs).sum()

    assert "TorchScript hides" in observe_own(Scripted()).warnings[0]
