"""Lets a plain script take turns: reads step counts on stdin, and answers with seconds."""

import os
import sys
import time
from collections.abc import Callable

BATCH_SIZE = 64


def serve(step: Callable[[], object], wait: Callable[[], object] = lambda: None) -> None:
    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as answers:
        for line in sys.stdin:
            start = time.perf_counter()
            for _ in range(int(line)):
                step()
            wait()
            print(time.perf_counter() - start, file=answers)
