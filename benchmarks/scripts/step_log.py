"""A script's own clock: `python SCRIPT FOLDER [--empty] [--lora]`."""

import argparse
import os
import time
from pathlib import Path

_parser = argparse.ArgumentParser()
_parser.add_argument("folder", type=Path)
_parser.add_argument("--empty", action="store_true", help="steps that do next to no arithmetic")
_parser.add_argument("--lora", action="store_true")
OPTIONS = _parser.parse_args()
if OPTIONS.empty:
    # It shares this core with its twin, so that the machine's noise falls on both.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
# An epoch ends in a short batch.
BATCH, ROWS = 32, 32 * 40 + 8


class StepLog:
    """Unbuffered, because trainmark ends the script without warning."""

    def __init__(self):
        self._file = (OPTIONS.folder / f"{time.time_ns()}.log").open("wb", buffering=0)

    def add(self, samples):
        self._file.write(b"%.9f %.9f %d\n" % (time.perf_counter(), time.process_time(), samples))
