"""Threads that wait on hosts."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def impatient_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Is left without waiting for its jobs, so that a silent host cannot hold up Ctrl-C."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
