"""Own models that only PyTorch has."""

import pytest

import trainmark
from support.commands import ROOT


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
