"""TensorFlow takes its devices and threads once, so most checks run in one process of their own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from .trainers import runtimes


@pytest.fixture(scope="package")
def inside():
    """Calls a function in TensorFlow's process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), runtimes) as pool:
        # It starts with the first call, which must not be in a test's own folder.
        pool.submit(int).result()
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()
