"""Tuned settings are read back, and can be turned off."""

import os

import pytest

from support.commands import BRIEF_FLAGS, FRAMEWORKS, cli_json

# Settings that a framework reads back, beside the variables of its process.
LEVERS = {"torch": ("channels_last", "fused_optimizer", "flushes_denormals")}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_no_tuning_gives_the_defaults_and_threads_follow_the_affinity(framework):
    core = str(min(os.sched_getaffinity(0)))
    flags = [f"--framework={framework}", *BRIEF_FLAGS, "--no-tuning"]
    status, (result,) = cli_json("run", "lenet", *flags, prefix=["taskset", "-c", core])
    assert status == 0
    assert result["case"]["threads"] == result["settings"]["threads"] == 1
    assert not {"MALLOC_TOP_PAD_", "TF_ENABLE_ONEDNN_OPTS", "MKL_DEBUG_CPU_TYPE"} & set(
        result["environment"]["variables"]
    )
    for lever in LEVERS.get(framework, ()):
        assert result["settings"][lever] is False
