"""Cases that no framework can run start nothing."""

from pathlib import Path

from support.in_process import cli_json


def test_a_sweep_in_which_nothing_can_run_exits_1():
    status, (result,) = cli_json("run", "lenet", "--framework=torch", "--mode=fit")
    assert (status, result["status"]) == (1, "unsupported")


def test_unsupported_cells_are_refused_before_anything_starts():
    status, results = cli_json("run", "lenet", "--framework=jax,tensorflow", "--strategy=ps")
    assert status == 1
    assert [result["status"] for result in results] == ["unsupported"] * 2
    assert not list(Path("trainmark-results/logs").iterdir())
