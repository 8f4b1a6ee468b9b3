"""Which variables reach a host over real SSH."""

import pytest

from support.commands import BRIEF_FLAGS, cli_json

pytestmark = [pytest.mark.hosts, pytest.mark.usefixtures("numpy_backend")]


def test_rocms_settings_reach_another_host_and_its_device_lists_stay(hosts):
    settings = {"MIOPEN_FIND_MODE": "1", "HSA_XNACK": "0", "RCCL_X": "1", "HIPBLASLT_X": "1"}
    own = {"GPU_DEVICE_ORDINAL": "2", "ROCM_PATH": "/opt/rocm-7.2"}
    flags = ["lenet", "--framework=numpy", *hosts.flags, *BRIEF_FLAGS]
    status, (result,) = cli_json("run", *flags, prefix=hosts.on("alpha"), **settings, **own)
    there = result["other_environments"][0]["variables"]
    assert (status, {name: there.get(name) for name in settings}) == (0, settings)
    assert not own.keys() & there.keys()
