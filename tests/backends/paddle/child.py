"""Tests marked `in_paddle` run in the one process that imports Paddle, which they are given."""

import multiprocessing
from importlib import import_module


def in_paddle(test):
    def forwarded(paddle_process):
        paddle_process.submit(run_here, test.__module__, test.__name__).result(120)

    forwarded.body = test
    return forwarded


def run_here(module, name):
    import paddle

    # As in a worker, for Paddle's loader.
    multiprocessing.set_start_method("fork", force=True)
    getattr(import_module(module), name).body(paddle)
