"""The measuring functions, with real workers, against what their commands print."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import trainmark
from support.commands import BRIEFLY, cli, free_port
from support.faults import faulty_python, steps
from support.parity import unlike
from trainmark.layers import Dense, Flatten, Sequential

pytestmark = pytest.mark.usefixtures("numpy_backend")

SMALL = {"framework": "numpy", "device": "cpu", "batch_size": 2, "threads": 1}
TIMED = SMALL | {"steps": 4, "warmup": 1}
KEYWORDS = {
    "ab": TIMED | {"budget": 1, "b": "--lr 0.002", "price": 2},
    "tune": SMALL | {"memory_cap": "120M", "compile": "off", "precision": "fp32", "layout": "nhwc"},
    "health": SMALL | {"repeats": 1, "devices": 1},
    "explain": TIMED | {"budget": 20},
}


def call(name, capfd, **more):
    found = getattr(trainmark, name)("lenet", **KEYWORDS[name] | more)
    assert capfd.readouterr() == ("", "")
    assert unlike(json.loads(json.dumps(found.to_dict())), found) == []
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    return found


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.slow
@pytest.mark.parametrize("name", KEYWORDS)
def test_what_is_returned_has_every_field_that_the_command_prints(name, capfd):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in KEYWORDS[name].items()]
    document = json.loads(cli(name, "lenet", *flags, "--json").stdout)
    found = call(name, capfd)
    assert unlike(document, found, values=False) == []
    assert document.keys() == {"format", *found.to_dict()}


@pytest.mark.slow
def test_ab_returns_its_races_even_if_they_cannot_be_sent(capfd):
    with pytest.warns(UserWarning, match="`trainmark push` can send them"):
        races = call("ab", capfd, b={"lr": 0.002}, post=f"http://127.0.0.1:{free_port()}")
    assert (races.threshold, races[0].differences) == (0.05, ("lr: 0.001 -> 0.002",))
    assert races[0].per_dollar > 0
    assert [each.label for each in trainmark.load()] == ["A", "B"]
    assert "lr: 0.001 -&gt; 0.002" in races._repr_html_()


def test_tune_returns_the_command_that_measures_its_winner(capfd):
    (found,) = tunings = call("tune", capfd)
    assert found.command.startswith("trainmark run lenet --framework numpy")
    assert "To measure it:" in tunings._repr_html_()


@pytest.mark.slow
def test_tune_takes_a_function_which_no_command_can_name():
    def net(input_shape=(8, 8, 1), classes=10):
        return Sequential(Flatten(), Dense(64, classes))

    (found,) = tunings = trainmark.tune(net, **KEYWORDS["tune"])
    assert (found.status, found.command) == ("ok", None)
    assert "Fastest: " in tunings._repr_html_() and "To measure" not in tunings._repr_html_()


@pytest.mark.slow
def test_health_returns_its_verdict_which_load_finds_again(capfd):
    found = call("health", capfd)
    assert (found.problems, len(found.devices), found.saved) == ((), 1, True)
    assert [each.verdict for each in trainmark.load().health] == [found.verdict]
    assert "lenet" in found._repr_html_()


def test_explain_works_outside_the_main_thread(capfd):
    (found,) = explained = in_a_thread(lambda: call("explain", capfd))
    assert sum(vars(found.shares).values()) == pytest.approx(1)
    assert found.result.throughput == found.throughput
    assert "a step" in explained._repr_html_()


def test_a_budget_ends_an_endless_step_outside_the_main_thread(capfd):
    python = {"numpy": faulty_python(steps.slow, 3600)}
    before = set(psutil.Process().children(recursive=True))
    (found,) = in_a_thread(lambda: call("explain", capfd, python=python, budget=4))
    assert (found.status, found.shares, found.advice) == ("timeout", None, ())
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_script_prints_nothing_and_loads_only_what_it_uses():
    script = f"""
import sys, trainmark
assert [name for name in sys.modules if name.startswith(("trainmark.api", "numpy"))] == []
trainmark.compare, trainmark.load
assert not {{"trainmark.launch.session", "plotly", "typer"}} & set(sys.modules)
assert trainmark.run("lenet", framework="numpy", **{BRIEFLY})[0].status == "ok"
assert not {{"pandas", "IPython"}} & set(sys.modules)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
