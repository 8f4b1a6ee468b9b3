"""What is settled for Paddle before it is imported."""

import pytest

from trainmark.backends.paddle import mkl_variables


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
