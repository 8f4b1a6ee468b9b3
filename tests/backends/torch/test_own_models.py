"""Own models that only PyTorch has."""

import textwrap
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEFLY, ROOT


@pytest.mark.slow
def test_a_hugging_face_model_from_its_config():
    options = {
        "seq_len": 16,
        "precision": "bf16",
        "steps": 3,
        "warmup": 1,
        "repeats": 1,
        "device": "cpu",
    }
    (result,) = trainmark.run(f"{ROOT}/examples/hugging_face.py:llama", **options)
    assert (result.reason, result.samples, result.settings["compute_dtype"]) == (
        None,
        12,
        "bfloat16",
    )
    assert result.loss.last < result.loss.first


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
