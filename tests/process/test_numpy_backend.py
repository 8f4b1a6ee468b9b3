"""Other tests lean on the NumPy backend, so it must really train, and stay out of their way."""

import json

import pytest

import trainmark
from support.commands import BRIEFLY, FRAMEWORKS, cli, cli_json
from support.faults import check_planted, faulty_python, steps


@pytest.mark.usefixtures("numpy_backend")
def test_it_follows_the_reference_with_every_strategy():
    flags = ["--framework=numpy", "--devices=2", "--strategy=allreduce,ps,ps-async", "--servers=2"]
    status, results = cli_json("verify", "lenet", *flags)
    assert (status, [result["passed"] for result in results]) == (0, [True] * 3)


@pytest.mark.usefixtures("numpy_backend")
def test_ranks_that_keep_their_own_gradients_do_not_verify():
    python = {"numpy": faulty_python(steps.never_all_reduce)}
    (found,) = trainmark.verify("lenet", framework="numpy", devices=2, python=python)
    assert "float64 weights" in [check.name for check in found.checks if not check.passed]


def test_only_a_test_that_asks_for_it_sees_it():
    planned = json.loads(cli("run", "lenet", "--dry-run", "--json").stdout)["results"]
    assert [result["case"]["framework"] for result in planned] == FRAMEWORKS
    with pytest.raises(trainmark.InputError, match="numpy"):
        trainmark.run("lenet", framework="numpy", dry_run=True)


@pytest.mark.usefixtures("numpy_backend")
def test_a_fault_that_cannot_be_planted_fails_its_test(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("apart"))
    python = {"numpy": faulty_python(steps.never_update, "an argument too many")}
    trainmark.run("lenet", framework="numpy", python=python, **BRIEFLY)
    with pytest.raises(AssertionError, match=r"never_update\(\) takes 0 positional arguments"):
        check_planted(folder)
