"""What conftest.py keeps out of this folder."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(
    "start", [lambda: subprocess.run(["true"]), lambda: os.system("true")], ids=["Popen", "system"]
)
def test_starting_a_process_fails_a_unit_test(start):
    with pytest.raises(pytest.fail.Exception, match="started a process"):
        start()


def test_loading_a_framework_fails_a_unit_test():
    with pytest.raises(pytest.fail.Exception, match="imported paddle"):
        import paddle  # noqa: F401
