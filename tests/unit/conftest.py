"""A unit test starts no process and loads no framework, which keeps this folder quick."""

import sys

import pytest

from support.commands import FRAMEWORKS
from trainmark.sensors import nvidia_driver

_PACKAGES = {*FRAMEWORKS, "keras"}
_STARTS = {"os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
# What even a dry run asks about its machine: the `platform` module, and a GPU's driver.
_QUERIES = (["uname", "-p"], [sys.executable, "-I", "-S", nvidia_driver.__file__])
_is_guarding = False


def _refuse(event, arguments):
    if not _is_guarding:
        return
    if event == "import" and arguments[0].partition(".")[0] in _PACKAGES:
        pytest.fail(f"a unit test imported {arguments[0]}. Move it to tests/backends.")
    if event in _STARTS or (event == "subprocess.Popen" and arguments[1] not in _QUERIES):
        pytest.fail(f"a unit test started a process: {arguments[:2]}. Move it to tests/process.")


# An audit hook cannot be removed, so it is switched on around each of this folder's tests.
sys.addaudithook(_refuse)


@pytest.hookimpl(wrapper=True)
def _guarded():
    global _is_guarding
    _is_guarding = True
    try:
        return (yield)
    finally:
        _is_guarding = False


pytest_make_collect_report = pytest_runtest_setup = pytest_runtest_call = _guarded
