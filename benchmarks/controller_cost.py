"""How long `trainmark --help` takes, and how much memory the controller needs."""

import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HELP_SECONDS, CONTROLLER_MB = 0.3, 150
TRAINMARK = Path(sys.executable).with_name("trainmark")
# The command itself, which reports its own peak as it exits: rusage would count the workers.
MEASURED = """
import atexit, sys
from trainmark.cli.app import main
from trainmark.sensors.machine import peak_resident_bytes
atexit.register(lambda: print(peak_resident_bytes()))
main()
"""


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([TRAINMARK, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def controller_megabytes(folder: Path, *arguments: str) -> float:
    command = [sys.executable, "-c", MEASURED, *arguments]
    finished = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return int(finished.stdout.split()[-1]) / 1e6


def write_full_size_cifar(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        pixels = random.integers(256, size=(10_000, 3072), dtype=np.uint8)
        batch = {b"data": pixels, b"labels": random.integers(10, size=10_000).tolist()}
        (folder / name).write_bytes(pickle.dumps(batch, protocol=4))


def main() -> int:
    seconds = statistics.median(help_seconds() for _ in range(21))
    print(f"trainmark --help: {seconds:.3f} s (median of 21), target under {HELP_SECONDS} s")
    met = seconds < HELP_SECONDS
    with tempfile.TemporaryDirectory() as name:
        write_full_size_cifar(Path(name))
        for title, arguments in {
            "the quick tour": ["run"],
            "CIFAR-10 in Python form": ["run", "lenet", "--data", name, "--steps", "5"],
            "verify fcn5": ["verify", "fcn5"],
        }.items():
            start = time.perf_counter()
            peak = controller_megabytes(Path(name), *arguments)
            took = time.perf_counter() - start
            print(
                f"controller, {title} ({took:.0f} s): {peak:.0f} MB, target under {CONTROLLER_MB}"
            )
            met &= peak < CONTROLLER_MB
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
