"""Each framework's share of the measured peak."""

import pytest

import trainmark
from support.commands import BRIEFLY, quick_in


@pytest.mark.parametrize("framework", quick_in("torch", "paddle"))
def test_a_run_has_a_share_of_the_peak_at_each_precision(framework):
    precisions = "fp32" if framework == "paddle" else "fp32,bf16"
    options = BRIEFLY | {"framework": framework, "precision": precisions, "batch_size": 2}
    for result in trainmark.run("lenet", **options):
        assert 1e9 < result.peak_flops_per_second < 1e15
        assert 0 < result.peak_share < 1
        assert result.peak_share * result.peak_flops_per_second == pytest.approx(
            result.flops_per_second
        )
