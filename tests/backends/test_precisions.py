"""A precision is read back from the framework, or refused."""

import pytest

from support.commands import cli_json


def test_precisions_are_real_or_unsupported():
    status, results = cli_json(
        "run",
        "resnet20",
        "--device=cpu",
        "--precision=tf32,bf16,fp16",
        "--batch-size=2",
        "--warmup=4",
        "--steps=3",
        "--repeats=1",
    )
    assert status == 0
    first_losses = []
    for result in results:
        framework, precision = result["case"]["framework"], result["case"]["precision"]
        if precision == "tf32" or framework == "paddle":
            assert (result["status"], result["throughput"]) == ("unsupported", None)
            assert precision in result["reason"]
        else:
            expected = {"bf16": "bfloat16", "fp16": "float16"}[precision]
            assert (result["status"], result["settings"]["compute_dtype"]) == ("ok", expected)
            first_losses.append(result["loss"]["first"])
    assert first_losses == pytest.approx([first_losses[0]] * 6, rel=0.05)
