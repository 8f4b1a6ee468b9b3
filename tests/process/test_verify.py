"""`verify`, when a worker gives no answer."""

import pytest

from support.commands import cli
from support.faults import faulty_python, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_worker_that_dies_fails_its_rows():
    python = faulty_python(workers.exit_at_start, "broken")
    finished = cli("verify", "lenet,fcn5", "--framework=numpy", f"--python=numpy={python}")
    assert finished.returncode == 1
    assert finished.stdout.count("FAILED") == finished.stdout.count("broken") == 2
