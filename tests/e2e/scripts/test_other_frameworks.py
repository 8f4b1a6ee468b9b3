"""Keras, Paddle and --step-function, through the command itself."""

import json
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import cli
from support.recordings import OFFLINE, SCRIPTS

slow = pytest.mark.slow
# The first step is never timed, so these are the second epoch's batches of 8 and 8.
TWO_STEPS = ("--warmup=2", "--steps=2", "--repeats=1")
ENDLESS = "def train_step():\n    pass\n\n\nwhile True:\n    train_step()\n"


def run(*command, flags=(), **variables):
    arguments = ("run", *TWO_STEPS, *flags, "--json", "--", sys.executable, *command)
    (result,) = json.loads(cli(*arguments, **OFFLINE, **variables).stdout)["results"]
    return result


def timed(*command, **options):
    result = run(*command, **options)
    assert (result["status"], result["reason"]) == ("ok", None)
    ((record,),) = (each.records for each in trainmark.load())
    return record


def samples(record):
    return sum(window.samples for window in record.windows)


@pytest.mark.parametrize(
    "backend", [pytest.param("tensorflow", marks=slow), pytest.param("jax", marks=slow), "torch"]
)
def test_keras_counts_each_update_once_and_shows_its_interludes_apart(backend):
    script = SCRIPTS / "keras_ways.py"
    record = timed(script, "validating_and_saving", KERAS_BACKEND=backend)
    assert (record.case.framework, samples(record)) == (backend, 8 + 8)
    assert record.windows[0].evaluation_seconds > 0
    assert record.windows[0].checkpoint_seconds > 0


@slow
def test_paddles_fit_shows_its_interludes_apart():
    record = timed(SCRIPTS / "paddle_ways.py", "fit")
    assert (record.case.framework, samples(record)) == ("paddle", 8 + 8)
    assert record.windows[0].evaluation_seconds > 0
    assert record.windows[0].checkpoint_seconds > 0


@slow
@pytest.mark.parametrize("spawns", [True, False])
def test_paddles_ranks_are_each_counted_once(spawns):
    script = SCRIPTS / "paddle_ranks.py"
    launch = ("-m", "paddle.distributed.launch", "--nproc_per_node=2", "--host=127.0.0.1", script)
    record = timed(*((script, "spawn") if spawns else launch), PADDLE_DISTRI_BACKEND="gloo")
    assert (record.case.devices, samples(record)) == (2, 2 * 2 * 4)


def test_a_plain_function_has_its_rate_in_steps():
    Path("train.py").write_text(ENDLESS)
    result = run("train.py", flags=["--step-function=train_step"])
    assert (result["case"]["framework"], result["throughput"]["unit"]) == ("python", "steps/s")
    assert any("--samples-per-step" in warning for warning in result["warnings"])


def test_a_jax_function_takes_its_samples_from_the_flag():
    flags = ["--step-function=train_step", "--samples-per-step=8"]
    record = timed(SCRIPTS / "jax_ways.py", "wrapped_later", flags=flags)
    assert (record.case.framework, samples(record)) == ("jax", 2 * 8)


@slow
def test_a_function_that_is_only_traced_is_said_to_be():
    result = run(SCRIPTS / "jax_ways.py", "only_traced", flags=["--step-function=train_step"])
    assert result["status"] == "failed"
    assert "name of the compiled one" in str(result)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loaders_process_is_not_left_traced(method):
    Path("train.py").write_text(
        "import multiprocessing, sys\n"
        "def is_traced():\n"
        "    return sys.gettrace() is not None\n"
        "if __name__ == '__main__':\n"
        f"    pool = multiprocessing.get_context('{method}').Pool(1)\n"
        "    def train_step():\n"
        "        assert not pool.apply(is_traced)\n"
        "    while True:\n"
        "        train_step()\n"
    )
    record = timed("train.py", flags=["--step-function=train_step"])
    assert sum(window.steps for window in record.windows) == 2
