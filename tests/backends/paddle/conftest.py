import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest


@pytest.fixture(scope="package")
def paddle_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        pid = process.submit(os.getpid).result(120)
        yield process
        # Its own shutdown would wait for the failed loaders.
        parent = psutil.Process(pid)
        for each in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
