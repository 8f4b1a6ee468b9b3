"""What is settled for TensorFlow before it is imported."""

from types import SimpleNamespace

import pytest

from trainmark.backends.catalog import FRAMEWORKS


@pytest.mark.parametrize(
    ("device", "precision", "task", "is_set"),
    [
        ("gpu", "fp16", "images", True),
        ("gpu", "fp32", "images", False),
        ("cpu", "bf16", "images", False),
    ],
)
def test_rocm_keeps_narrow_images_channels_last(device, precision, task, is_set):
    case = SimpleNamespace(device=device, precision=precision, batch_size=8)
    assert ("TF_USE_ROCM_NHWC" in FRAMEWORKS["tensorflow"].case_variables(case, task)) == is_set
