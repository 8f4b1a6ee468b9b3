"""A function from the caller's memory, in real workers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

import trainmark
from support.commands import BRIEFLY
from trainmark.layers import Dense, Flatten, Sequential
from trainmark.reporting.command import reproducing_command

pytestmark = pytest.mark.usefixtures("numpy_backend")
OPTIONS = {**BRIEFLY, "framework": "numpy"}
SCRIPT = f"""
import sys
import trainmark
from trainmark.layers import Dense, Flatten, Sequential
sys.path.append("lib")
import sizes
with open("runs", "a") as file:
    file.write("once")
NAMES = {{"several", "words", "in", "any", "order"}}
def net(input_shape=(2, 2, 1)):
    return Sequential(Flatten(), Dense(4, sizes.WIDTH + len(NAMES)))
trainmark.run(net, **{OPTIONS})
"""


def of_width(width):
    def net(input_shape=(2, 2, 1)):
        return Sequential(Flatten(), Dense(4, width))

    return net


def python(*arguments, seed, text=None):
    Path("lib").mkdir(exist_ok=True)
    Path("lib/sizes.py").write_text("WIDTH = 3")
    Path("tmp").mkdir(exist_ok=True)
    variables = {**os.environ, "PYTHONHASHSEED": str(seed), "TMPDIR": str(Path("tmp").absolute())}
    subprocess.run([sys.executable, *arguments], input=text, text=True, env=variables, check=True)


def test_a_script_without_a_guard_runs_once_and_leaves_nothing_behind():
    Path("train.py").write_text(SCRIPT)
    python("train.py", seed=1)
    (result,) = trainmark.load()
    assert (result.case.model, result.status) == ("__main__:net", "ok")
    assert result.workload.parameters == 4 * 8 + 8
    assert set(result.code.files) == {"__main__:net", "lib/sizes.py"}
    assert reproducing_command(result) is None
    assert Path("runs").read_text() == "once"
    assert not list(Path("tmp").iterdir())


@pytest.mark.slow
def test_a_script_a_command_line_and_stdin_give_one_fingerprint():
    Path("train.py").write_text("\n\n" + SCRIPT)
    python("train.py", seed=1)
    python("-c", SCRIPT, seed=2)
    python("-", seed=3, text=SCRIPT)
    found = [(each.case.model, each.status, each.code.fingerprint) for each in trainmark.load()]
    assert found == [("__main__:net", "ok", found[0][2])] * 3


def test_the_functions_own_error_shows_its_line():
    def net():
        return 1 / 0

    with pytest.raises(trainmark.InputError, match=r"(?s)the model raised.*return 1 / 0"):
        trainmark.run(net, **OPTIONS)


@pytest.mark.slow
def test_resume_takes_up_the_same_function_and_not_a_changed_one():
    (first,) = trainmark.run(of_width(2), **OPTIONS)
    (same,) = trainmark.run(of_width(2), resume=True, **OPTIONS)
    assert same.records == first.records
    with pytest.warns(UserWarning, match="the code changed in __main__:net"):
        (changed,) = trainmark.run(of_width(3), resume=True, **OPTIONS)
    assert changed.workload.parameters == 15


@pytest.mark.slow
def test_namesakes_each_train_their_own_model_on_several_devices():
    results = trainmark.run([of_width(2), of_width(3)], devices=2, **OPTIONS)
    assert [(each.case.model, each.workload.parameters) for each in results] == [
        ("__main__:net", 10),
        ("__main__:net#2", 15),
    ]


@pytest.mark.slow
def test_one_worker_verifies_several_functions():
    found = trainmark.verify([of_width(2), of_width(3)], framework="numpy")
    assert [each.to_dict()["passed"] for each in found] == [True, True]


@pytest.mark.slow
def test_ab_races_two_functions_of_one_name():
    sides = {"a": {"models": of_width(2)}, "b": {"models": of_width(3)}}
    trainmark.ab(**sides, framework="numpy", budget=15)
    found = {each.case.model: each.workload.parameters for each in trainmark.load()}
    assert found == {"__main__:net": 10, "__main__:net#2": 15}


@pytest.mark.slow
def test_tune_finds_settings_and_offers_no_command(capsys):
    tunings = trainmark.tune(of_width(2), framework="numpy", batch_size=8, budget=20)
    assert [(each.status, each.command) for each in tunings] == [("ok", None)]
    tunings.print_to(Console())
    text = capsys.readouterr().out
    assert "Fastest:" in text and "trainmark run" not in text


def test_a_function_in_memory_has_no_other_revision():
    with pytest.raises(trainmark.InputError, match="is in memory"):
        trainmark.run(of_width(2), revision="HEAD", **OPTIONS)


@pytest.mark.slow
def test_only_a_committed_script_is_clean():
    Path("train.py").write_text(SCRIPT)
    Path("lib").mkdir()
    Path("lib/sizes.py").write_text("WIDTH = 3")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "train.py", "lib"], ["commit", "-m", "Add a model"]):
        subprocess.run(["git", *author, *words], check=True)
    Path("untracked.py").write_text(SCRIPT)
    for arguments in (["train.py"], ["untracked.py"], ["-c", SCRIPT]):
        python(*arguments, seed=0)
    assert [each.code.dirty for each in trainmark.load()] == [False, True, True]
