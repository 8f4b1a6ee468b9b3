"""What is settled for Paddle before it is imported."""

from dataclasses import replace

import pytest

from trainmark.backends.catalog import FRAMEWORKS, required_variables
from trainmark.backends.paddle import mkl_variables
from trainmark.options.declarations import Options
from trainmark.planning.plan import make_plan


@pytest.mark.parametrize(
    ("cpuinfo", "kind"),
    [
        ("GenuineIntel avx2 fma", None),
        ("AuthenticAMD avx", None),
        ("AuthenticAMD avx2 fma avx512f", "5"),
        ("AuthenticAMD avx2 fma avx512f avx512cd avx512bw avx512dq avx512vl", "7"),
    ],
)
def test_mkl_is_told_only_of_instructions_that_the_cpu_has(cpuinfo, kind):
    assert mkl_variables(cpuinfo).get("MKL_DEBUG_CPU_TYPE") == kind


def case_of(**changes):
    options = Options(models=("resnet20",), framework=("paddle",), device="cpu")
    return replace(make_plan(options)[0].case, **changes)


def test_only_tf32_leaves_cudnn_free_to_use_it():
    def override(**changes):
        return required_variables(case_of(**changes)).get("NVIDIA_TF32_OVERRIDE")

    found = [override(device="gpu", precision=each) for each in ("fp32", "bf16", "fp16", "tf32")]
    assert found == ["0", "0", "0", None]
    assert override(device="cpu") is None


def test_images_are_channels_last_only_in_16_bits():
    def layout(**changes):
        return FRAMEWORKS["paddle"].layout_of(case_of(**changes))

    assert {layout(device="gpu", precision=p) for p in ("bf16", "fp16")} == {"channels-last"}
    assert {layout(device="gpu", precision=p) for p in ("fp32", "tf32")} == {"channels-first"}
    assert {layout(), layout(device="gpu", precision="bf16", tuning=False)} == {"channels-first"}


def test_the_advice_names_what_a_gpu_case_was_measured_with():
    def advice(precision, **settings):
        case = case_of(device="gpu", precision=precision)
        return "\n".join(FRAMEWORKS["paddle"].script_lines(case, settings))

    assert '"FLAGS_use_legacy_linear": True' in advice("tf32")
    assert "NVIDIA_TF32_OVERRIDE" not in advice("tf32")
    assert '"NVIDIA_TF32_OVERRIDE"] = "0"' in advice("fp32")
    mixed = advice("fp16", conv_workspace_mb=4000, persistent_batch_norm=True)
    assert '"FLAGS_conv_workspace_size_limit": 4000' in mixed
    assert '"FLAGS_cudnn_batchnorm_spatial_persistent": True' in mixed
