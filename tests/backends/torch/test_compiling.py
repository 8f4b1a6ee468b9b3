"""What torch.compile is given, and what it needs."""

from dataclasses import replace

import pytest

import trainmark
from support.faults import faulty_python, in_torch
from trainmark.backends.torch import compiling
from trainmark.errors import CaseError

from .trainers import BF16


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_the_whole_step_that_a_gpu_gets_trains_alike_on_a_cpu(optimizer):
    python = {"torch": faulty_python(in_torch.compile_the_whole_step)}
    options = {"framework": "torch", "optimizer": optimizer, "device": "cpu", "batch_size": 8}
    options |= {"epochs": 2, "epoch_size": 32, "repeats": 1, "warmup": 2}
    eager, whole = trainmark.run("lenet", compile="off,on", python=python, **options)
    assert whole.settings["compiled_parts"] == "forward, loss, backward, update"
    assert whole.loss.epochs == pytest.approx(eager.loss.epochs, rel=1e-2)
    assert not whole.settings["cuda_graphs"]
    about_compiling = [warning for warning in whole.warnings if "compile" in warning]
    assert about_compiling == ["torch.compile left parts of the step out of its CUDA graphs"]


def test_compiling_for_a_gpu_needs_a_c_compiler_and_triton(monkeypatch):
    setup = replace(BF16, device="gpu", compiled=True)
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(CaseError, match="C compiler on a GPU, and there is no no-such-cc"):
        compiling.refuse_without_toolchain(setup)
    monkeypatch.setenv("CC", "true")
    monkeypatch.setattr(compiling, "has_triton", lambda: False)
    with pytest.raises(CaseError, match="needs Triton"):
        compiling.refuse_without_toolchain(setup)
