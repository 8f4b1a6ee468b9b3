"""What disturbs a run on the NumPy backend, or is left behind by one."""

import os
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Listener
from pathlib import Path

import psutil

from support.faults import instead_of
from support.numpy_backend.trainer import NumpyTrainer
from trainmark.worker.job import Job

_PAUSE = """
import os, signal, sys, time
seconds, *pids = sys.argv[1:]
for pid in pids:
    os.kill(int(pid), signal.SIGSTOP)
time.sleep(float(seconds))
for pid in pids:
    os.kill(int(pid), signal.SIGCONT)
"""
# The first stays the worker's child. The second is a daemon, whose own child holds the output too.
STRAYS = """
import subprocess, pathlib
first = subprocess.Popen(["sleep", "600"], start_new_session=True)
daemon = "sleep 600 & echo $! $$ > daemon.tmp; mv daemon.tmp daemon; wait"
subprocess.run(["setsid", "--fork", "sh", "-c", daemon])
while not pathlib.Path("daemon").exists():
    pass
pathlib.Path("pids.tmp").write_text(f"{first.pid} {pathlib.Path('daemon').read_text()}")
pathlib.Path("pids.tmp").rename("pids")
"""


def _at_step(number, act, rank=0):
    taken = []

    @instead_of(NumpyTrainer.step)
    def _(step, trainer, batch):
        taken.append(None)
        if (len(taken), trainer.setup.context.rank) == (number, rank):
            act()
        return step(trainer, batch)


def pause_once(step, seconds, whole_tree=False, rank=0):
    """Only in the first worker that gets so far. The tree is the agent's, with its sampler."""

    def pause():
        if not Path("paused").exists():
            Path("paused").touch()
            agent = psutil.Process().parent()
            stopped = [agent, *agent.children()] if whole_tree else [psutil.Process()]
            pids = [str(process.pid) for process in stopped]
            command = [sys.executable, "-S", "-c", _PAUSE, str(seconds), *pids]
            subprocess.run(command, start_new_session=True, check=True)

    _at_step(step, pause, rank)


def pause_after_warmup(seconds):
    """In the first timed step, however long the warm-up is."""

    @instead_of(Job.end_warmup)
    def _(end_warmup, job):
        end_warmup(job)
        pause_once(1, seconds)


def print_much(mebibytes, ending):
    def spill():
        print("the beginning")
        for _ in range(mebibytes):
            sys.stdout.write(("x" * 1023 + ending) * 1024)
        print("the end")

    _at_step(1, spill)


def leave_strays(then_freeze):
    def start():
        exec(STRAYS, {})
        if then_freeze:
            os.kill(os.getpid(), signal.SIGSTOP)

    _at_step(1, start)


def listen_as_a_loader_does(kept):
    """`kept` is a file that must still be found under TMPDIR."""
    held = []

    def listen():
        assert Path(os.environ["TMPDIR"], kept).exists()
        held.append(Listener(family="AF_UNIX"))
        Path("tmpdir").write_text(os.environ["TMPDIR"])

    _at_step(1, listen)


def spin(seconds):
    """Every step is busy for that long, whatever share of its core it gets."""

    @instead_of(NumpyTrainer.step)
    def _(step, trainer, batch):
        end = time.perf_counter() + seconds
        loss = step(trainer, batch)
        while time.perf_counter() < end:
            pass
        return loss
