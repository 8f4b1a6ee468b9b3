"""What PyTorch does for a GPU's sake, as far as a CPU can show it."""

import textwrap
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import trainmark
from support import small_models
from support.commands import BRIEFLY
from support.records import CASE
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.backends.setup import Setup, Tree
from trainmark.backends.torch import rocm_variables
from trainmark.data.feeds import Batch, Resident
from trainmark.errors import CaseError
from trainmark.layers import LSTM, Dense, Embedding, Sequential
from trainmark.models.optimizers import SGD
from trainmark.models.own import Native
from trainmark.models.weights import initial_weights
from trainmark.schema.rank_context import RankContext
from trainmark.worker import readback
from trainmark.worker.failures import as_failure
from trainmark.worker.timing import Stopwatch

torch = pytest.importorskip("torch")
compiling = pytest.importorskip("trainmark.backends.torch.compiling")
runtime = pytest.importorskip("trainmark.backends.torch.runtime")

BF16 = Setup(
    batch_size=2,
    optimizer=SGD(0.1),
    device="cpu",
    context=RankContext(),
    threads=1,
    precision="bf16",
    loss_scale=None,
    compiled=False,
    mode="loop",
    tuning=True,
    channels_last=True,
    seed=0,
)
WORDS = Batch(torch.arange(12).view(2, 6), torch.arange(1, 13).view(2, 6))
RECURRENT = Sequential(Embedding(40, 16), LSTM(16, 16), Dense(16, 40))


def feeder_of(setup):
    """Without `configure`, whose settings would outlast the test."""
    return runtime.TorchFeeder(setup, Stopwatch(), torch.device("cpu"))


def stepped(network, setup=BF16, batch=WORDS):
    trainer = runtime.TorchRuntime().build(Tree(network, batch.inputs.shape[1:]), feeder_of(setup))
    trainer.reset(initial_weights(network, 0))
    trainer.feed(Resident([batch]))
    trainer.train(1)
    return trainer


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


def test_a_model_may_use_the_newer_float32_switches():
    source = """
        import torch
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        def make(batch_size):
            loss = lambda model, batch: model(batch).square().mean()
            batch = torch.randn(batch_size, 4)
            return {"model": torch.nn.Linear(4, 4), "batch": batch, "loss": loss}
    """
    Path("own.py").write_text(textwrap.dedent(source))
    (result,) = trainmark.run("own.py:make", **BRIEFLY)
    assert (result.status, result.reason) == ("ok", None)
    assert (result.settings["matmul_precision"], result.settings["cudnn_tf32"]) == ("high", True)
    assert result.settings["dense_dtype"] == "float32"


def saved_for_backward(work):
    saved = []

    def note(tensor):
        saved.append((tensor.dtype, tuple(tensor.shape)))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        return work(), saved


def test_a_padded_vocabulary_and_a_chunked_loss_change_no_update(monkeypatch):
    monkeypatch.setattr("trainmark.backends.torch.loss._CHUNK_LOGITS", 5 * 40)
    network = small_models.language()["model"]
    batch = Batch(WORDS.inputs, WORDS.labels.where(WORDS.labels % 5 > 0, -1))
    tuned, saved = saved_for_backward(lambda: stepped(network, BF16, batch))
    plain, before = saved_for_backward(lambda: stepped(network, replace(BF16, tuning=False), batch))
    assert (torch.bfloat16, (16, 64)) in saved
    assert (torch.float32, (12, 40)) in before
    assert not [shape for dtype, shape in saved if dtype == torch.float32 and 40 in shape]
    assert tuned.take_losses() == pytest.approx(plain.take_losses(), rel=1e-5)
    for name, expected in plain.weights().items():
        assert tuned.weights()[name] == pytest.approx(expected, abs=1e-4)


@pytest.fixture
def card(monkeypatch):
    """Stands in for a GPU's allocator, and for the graphs that the compiler has recorded."""
    from torch._inductor import cudagraph_trees

    card = SimpleNamespace(graphs=[], free=50, peak=9, held=2, reserved=4)
    manager = SimpleNamespace(get_roots=lambda: card.graphs)
    monkeypatch.setattr(cudagraph_trees, "get_manager", lambda *_, **__: manager)
    for name, function in {
        "is_initialized": lambda: True,
        "current_device": lambda: 0,
        "mem_get_info": lambda: (card.free, 100),
        "max_memory_allocated": lambda device: card.peak,
        "max_memory_reserved": lambda device: card.reserved,
        "reset_peak_memory_stats": lambda device: setattr(card, "peak", card.held),
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    card.record = lambda: card.graphs.append(SimpleNamespace(num_descendants=lambda: 2))
    return card


def test_peak_memory_leaves_out_autotuning_and_holds_the_graphs_pool(card):
    on_card = runtime.TorchRuntime()
    on_card._device = torch.device("cuda", 0)
    assert on_card.peak_gpu_bytes() == 9
    on_card.reset_peak_gpu_bytes()
    assert on_card.peak_gpu_bytes() == 2
    card.record()
    assert on_card.peak_gpu_bytes() == 4


def test_cuda_graphs_are_claimed_only_once_they_exist_and_recording_is_no_steady_step(card):
    trainer = stepped(RECURRENT, replace(BF16, precision="fp32"))
    trainer._compiler = compiling.Compiler(replace(BF16, compiled=True), whole_step=True)
    before = trainer.compilations()
    assert not trainer.observe().settings["cuda_graphs"]
    card.record()
    assert trainer.observe_after_timing()[0]["cuda_graphs"]
    assert trainer.compilations() == before + 3


def test_cudnn_finding_no_engine_is_oom_only_on_a_full_card(card):
    error = RuntimeError("FIND was unable to find an engine to execute this computation")
    assert as_failure(error, runtime.RUNTIME, False).status == "failed"
    card.free = 2
    assert as_failure(error, runtime.RUNTIME, False).status == "oom"


def test_out_of_memory_is_found_inside_the_compilers_errors():
    from torch._dynamo.exc import BackendCompilerFailed
    from torch._inductor.exc import InductorError

    for inner, status in ((torch.OutOfMemoryError("full"), "oom"), (KeyError("memory"), "failed")):
        for error in (InductorError(inner, None), BackendCompilerFailed(print, inner, None)):
            assert as_failure(error, runtime.RUNTIME, False).status == status


def test_compiling_for_a_gpu_needs_a_c_compiler_and_triton(monkeypatch):
    setup = replace(BF16, device="gpu", compiled=True)
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(CaseError, match="C compiler on a GPU, and there is no no-such-cc"):
        compiling.refuse_without_toolchain(setup)
    monkeypatch.setenv("CC", "true")
    monkeypatch.setattr(compiling, "has_triton", lambda: False)
    with pytest.raises(CaseError, match="needs Triton"):
        compiling.refuse_without_toolchain(setup)


@pytest.mark.parametrize(
    ("device", "precision", "layout"),
    [
        ("gpu", "fp32", "channels-first"),
        ("gpu", "tf32", "channels-last"),
        ("gpu", "bf16", "channels-last"),
        ("cpu", "fp32", "channels-last"),
    ],
)
def test_the_tuned_layout_follows_the_precision(device, precision, layout):
    case = replace(CASE, device=device, precision=precision)
    assert FRAMEWORKS["torch"].layout_of(case) == layout


def test_rocm_keeps_images_channels_last(tmp_path):
    assert rocm_variables(tmp_path) == {}
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kfd").touch()
    assert rocm_variables(tmp_path)["PYTORCH_MIOPEN_SUGGEST_NHWC"] == "1"
