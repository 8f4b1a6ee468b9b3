"""How long `trainmark --help` takes, and how much memory the controller needs."""

import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

HELP_SECONDS, CONTROLLER_MB = Target(most=0.3), Target(most=150)
HELP_PROCESSES = 21
TRAINMARK = Path(sys.executable).with_name("trainmark")
# The command itself, which reports its own peak as it exits: rusage would count the workers.
MEASURED = """
import atexit, sys
from trainmark.cli.app import main
from trainmark.sensors.machine import peak_resident_bytes
atexit.register(lambda: print(peak_resident_bytes()))
main()
"""


def rows(form: Form) -> list[Row]:
    processes = form.count(HELP_PROCESSES, HELP_PROCESSES)
    return [
        Row("controller/help", f"{processes} processes", partial(time_help, processes)),
        Row("controller/tour", "one quick tour", partial(peak_memory, "run")),
        Row("controller/cifar10", "one run on CIFAR-10 in Python form", peak_memory_with_cifar),
        Row("controller/verify", "one `verify fcn5`", partial(peak_memory, "verify", "fcn5")),
    ]


def time_help(processes: int) -> list[Figure]:
    seconds = [help_seconds() for _ in range(processes)]
    return [geometric_mean("time of `trainmark --help`", "s", seconds, HELP_SECONDS)]


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([TRAINMARK, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_memory(*arguments: str) -> list[Figure]:
    command = [sys.executable, "-c", MEASURED, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"{arguments[0]} failed:\n{finished.stdout}{finished.stderr}")
    megabytes = int(finished.stdout.split()[-1]) / 1e6
    return [Figure("the controller's memory", "MB", megabytes, target=CONTROLLER_MB)]


def write_full_size_cifar(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        pixels = random.integers(256, size=(10_000, 3072), dtype=np.uint8)
        batch = {b"data": pixels, b"labels": random.integers(10, size=10_000).tolist()}
        (folder / name).write_bytes(pickle.dumps(batch, protocol=4))


def peak_memory_with_cifar() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        write_full_size_cifar(Path(name))
        return peak_memory("run", "lenet", "--data", name, "--steps", "5")
