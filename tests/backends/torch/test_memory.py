"""PyTorch's peak memory, its CUDA graphs, and running out."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from trainmark.backends.torch import compiling, runtime
from trainmark.worker.failures import as_failure

from .trainers import BF16, RECURRENT, stepped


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
