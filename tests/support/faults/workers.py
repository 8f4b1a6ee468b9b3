"""Faults in a worker's process and surroundings, whatever its framework."""

import json
import os
import signal
import socket
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from support.faults import instead_of
from trainmark.backends import setup
from trainmark.backends.base import Trainer
from trainmark.backends.shard import Shard
from trainmark.data.formats.images.image_files import ImageFiles
from trainmark.worker import main, peak
from trainmark.worker.job import Job
from trainmark.worker.tree_job import TreeJob

_HELD = []


def never_start():
    time.sleep(600)


def exit_at_start(message):
    sys.exit(message)


def hang_on_exit():
    os._exit = lambda status: time.sleep(600)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def freeze_in(phase):
    method = {"build": Job.__init__, "the first step": Job.train, "timing": Job.finish}[phase]
    instead_of(method)(lambda *arguments: freeze())


def freeze_once_built(rank):
    @instead_of(Job.built)
    def _(built, job, *arguments):
        if job.setup.context.rank == rank:
            freeze()
        return built(job, *arguments)


def freeze_after_steps(rank, steps):
    _once_trained(rank, steps, freeze)


def touch_once_training(file):
    _once_trained(0, 1, Path(file).touch)


def _once_trained(rank, steps, act):
    @instead_of(Job.train)
    def _(train, job, *arguments):
        if job.setup.context.rank == rank and job._steps >= steps:
            act()
        return train(job, *arguments)


def slow_by_rank(seconds):
    """Each step takes that much longer than in the rank before."""

    @instead_of(Trainer.train)
    def _(train, trainer, steps):
        time.sleep(seconds * steps * trainer.setup.context.rank)
        train(trainer, steps)


def slow_disk(seconds):
    @instead_of(ImageFiles.__getitem__)
    def _(read, *arguments):
        time.sleep(seconds)
        return read(*arguments)


def drop_all_but_rank_0s_updates():
    @instead_of(Shard.push)
    def _(push, shard, trainer, gradient):
        return shard.pull()[0] if trainer else push(shard, trainer, gradient)


def lose_one_port(marker):
    @instead_of(main.Worker._reserve)
    def _(reserve, worker, order):
        reserved = reserve(worker, order)
        if not Path(marker).exists():
            Path(marker).touch()
            _HELD.append(socket.create_server(("127.0.0.1", reserved.ports[0])))
        return reserved


def hoard_with_the_allocator_settings(size):
    if "MALLOC_TOP_PAD_" in os.environ:
        _HELD.append(b"x" * size)


def count_cached_files(file):
    keep = main.keep_compiled_code

    def counting(name, folder):
        with Path(file).open("a") as counts:
            print(sum(each.is_file() for each in folder.rglob("*")), file=counts)
        keep(name, folder)

    main.keep_compiled_code = counting


def abort_in_the_product():
    @instead_of(peak.best_rate)
    def _(*arguments):
        os.abort()


def hang_in_the_product(marker):
    @instead_of(peak.best_rate)
    def _(*arguments):
        Path(marker).touch()
        time.sleep(3600)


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


def claim_numpy_version_on(host, version):
    if socket.gethostname() == host:
        assert version != np.__version__
        np.__version__ = version


def keep_only_numpy_on(host):
    if socket.gethostname() == host:
        sys.path[:] = [entry for entry in sys.path if "site-packages" not in entry]


def trace_weight_memory(file):
    """The most that NumPy holds while the weights are seeded, and while they are checked."""
    peaks = {}

    def traced(method, *arguments):
        # Once beforehand, so that what a framework imports on first use does not count.
        method(*arguments)
        tracemalloc.start()
        result = method(*arguments)
        peaks[method.__name__] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        Path(file).write_text(json.dumps(peaks))
        return result

    instead_of(TreeJob._start)(traced)
    instead_of(TreeJob.finish)(traced)
