"""What is settled for PyTorch before it is imported."""

from dataclasses import replace

import pytest

from support.records import CASE
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.backends.torch import rocm_variables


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
