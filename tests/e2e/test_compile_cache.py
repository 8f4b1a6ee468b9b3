"""The caches of compiled code."""

from pathlib import Path

import pytest

from support.commands import BRIEF_FLAGS, cli_json


@pytest.mark.slow
@pytest.mark.hosts
def test_no_host_has_a_cache_that_another_lacks(hosts):
    spy = "import os\nfrom trainmark.layers import *\ndef net(input_shape=(4, 4, 1)):\n"
    spy += "    assert 'JAX_COMPILATION_CACHE_DIR' not in os.environ\n"
    Path("spy.py").write_text(f"{spy}    return Sequential(Flatten(), Dense(16, 3))")
    flags = ["--framework=jax", *hosts.flags, *BRIEF_FLAGS]
    _, (result,) = cli_json("run", "spy.py:net", *flags, prefix=hosts.on("alpha"))
    assert (result["reason"], result["settings"]["collective_transport"]) == (None, "gloo")


@pytest.mark.slow
def test_a_compiled_case_resumes_although_pytorch_names_a_cache_of_its_own():
    command = "run", "fcn5", "--framework=torch", "--compile=on", "--resume", *BRIEF_FLAGS
    first, second = (cli_json(*command)[1][0] for _ in range(2))
    assert (second["status"], second["created"]) == ("ok", first["created"])
