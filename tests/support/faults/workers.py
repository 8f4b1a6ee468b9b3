"""Faults in a worker's process and surroundings, whatever its framework."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np

from support.faults import instead_of
from support.numpy_backend.runtime import NumpyRuntime
from trainmark.backends import setup
from trainmark.sensors import machine
from trainmark.worker import peak
from trainmark.worker.job import Job


def never_start():
    time.sleep(600)


def exit_at_start(message):
    sys.exit(message)


def hang_on_exit():
    os._exit = lambda status: time.sleep(600)


def freeze_in(phase):
    method = {"build": Job.__init__, "the first step": Job.train, "timing": Job.finish}[phase]

    @instead_of(method)
    def _(*arguments):
        os.kill(os.getpid(), signal.SIGSTOP)


def abort_in_the_product():
    @instead_of(peak.best_rate)
    def _(*arguments):
        os.abort()


def fit_one_at_a_time():
    """Memory runs out while another worker in this folder holds a model."""
    memory = socket.socket(socket.AF_UNIX)

    @instead_of(Job.built)
    def _(built, *arguments):
        try:
            memory.bind(f"\0{str(Path.cwd())[-90:]}")
        except OSError:
            raise MemoryError from None
        return built(*arguments)


def note_each_build(file):
    """A line of the rank and the process's id."""

    @instead_of(Job.built)
    def _(built, job, *arguments):
        with Path(file).open("a") as notes:
            notes.write(f"{job.setup.context.rank} {os.getpid()}\n")
        return built(job, *arguments)


def start_loss_scale_at(scale):
    assert scale != setup.INITIAL_LOSS_SCALE
    setup.INITIAL_LOSS_SCALE = scale


def claim_cards_with_tf32(count):
    """The NumPy backend lists them, and a worker that is to use one exits."""

    @instead_of(NumpyRuntime.gpus)
    def _(*arguments):
        return ("a card",) * count

    assert machine.has_tf32
    machine.has_tf32 = lambda number: True

    @instead_of(NumpyRuntime.require_gpus)
    def _(*arguments):
        sys.exit("pretended")


def claim_numpy_version_on(host, version):
    if socket.gethostname() == host:
        assert version != np.__version__
        np.__version__ = version


def keep_only_numpy_on(host):
    if socket.gethostname() == host:
        sys.path[:] = [entry for entry in sys.path if "site-packages" not in entry]
