"""Running the real command, in real processes."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import trainmark

FRAMEWORKS = ["torch", "tensorflow", "jax", "paddle"]
ROOT = Path(__file__).parents[2]
NUMPY_STARTUP = ROOT / "tests/support/numpy_backend/startup"
TRAINMARK = str(Path(sys.executable).with_name("trainmark"))
BRIEFLY = {"device": "cpu", "batch_size": 8, "steps": 3, "warmup": 1, "repeats": 1}
BRIEF_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in BRIEFLY.items()]


def quick_in(*frameworks):
    """Parameters for every framework, of which the others are left to `make test-all`."""
    return [
        name if name in frameworks else pytest.param(name, marks=pytest.mark.slow)
        for name in FRAMEWORKS
    ]


def cli(*arguments, prefix=(), **variables):
    return subprocess.run(
        [*prefix, TRAINMARK, *map(str, arguments)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=900,
    )


def figure(pattern, text):
    return float(re.search(pattern, text, re.MULTILINE)[1])


def cli_json(*arguments, **options):
    finished = cli(*arguments, "--json", **options)
    return finished.returncode, json.loads(finished.stdout)["results"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.02)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Background:
    def __init__(self, *arguments, prefix=(), as_json=True, **variables):
        self._seen = set()
        name = f"command-{len(list(Path().glob('command-*.out')))}"
        self.stdout, self.stderr = Path(f"{name}.out"), Path(f"{name}.err")
        with self.stdout.open("w") as stdout, self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [*prefix, TRAINMARK, *map(str, arguments), *(["--json"] if as_json else [])],
                env={**os.environ, **variables},
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def await_text(self, text):
        wait_until(lambda: text in self.stderr.read_text())

    def await_file(self, name):
        wait_until(lambda: Path(name).exists() or self.process.poll() is not None)
        assert Path(name).exists(), self.stdout.read_text() + self.stderr.read_text()

    def descendants(self):
        found = psutil.Process(self.process.pid).children(recursive=True)
        self._seen.update(found)
        return found

    def find(self, role):
        return next(process for process in self.descendants() if role in process.cmdline())

    def finish(self):
        status = self.process.wait(300)
        return status, json.loads(self.stdout.read_text())["results"]

    def clean_up(self):
        self.process.kill()
        self.process.wait()
        for process in self._seen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def finish_all(first, *others):
    """The one result of a launcher's tasks, which only the first prints and stores."""
    status, (result,) = first.finish()
    assert (status, result["reason"]) == (0, None)
    for other in others:
        assert (other.process.wait(10), other.stdout.read_text()) == (0, "")
    assert len(trainmark.load()) == 1
    return result
