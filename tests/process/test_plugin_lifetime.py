"""A dlbench plug-in never outlives trainmark."""

import os
import select
import signal
import subprocess
import sys

CONTROLLER = """
import pathlib, sys
from trainmark.planning.suites.dlbench_plugin import _execute
_execute([sys.executable, "-c", sys.argv[1]], pathlib.Path(), None)
"""
PLUGIN = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(120)"


def test_a_plug_in_ends_when_trainmark_is_killed_outright(tmp_path):
    os.mkfifo(tmp_path / "pid")
    with os.fdopen(os.open(tmp_path / "pid", os.O_RDWR)) as pipe:
        controller = subprocess.Popen([sys.executable, "-c", CONTROLLER, PLUGIN], cwd=tmp_path)
        try:
            assert select.select([pipe], [], [], 60)[0], "the plug-in never started"
            plugin = os.pidfd_open(int(pipe.readline()))
        finally:
            controller.kill()
            controller.wait()
    ended = select.select([plugin], [], [], 30)[0]
    if not ended:
        signal.pidfd_send_signal(plugin, signal.SIGKILL)
    os.close(plugin)
    assert ended
