"""`verify`, when a worker gives no answer."""

from support.commands import cli, sabotaged_python


def test_a_worker_that_dies_fails_its_rows():
    python = sabotaged_python("raise SystemExit('broken')")
    finished = cli("verify", "lenet,fcn5", "--framework=jax", f"--python=jax={python}")
    assert finished.returncode == 1
    assert finished.stdout.count("FAILED") == finished.stdout.count("broken") == 2
