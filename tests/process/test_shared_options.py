"""Options of `run` in the other commands, and in the commands that are printed."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import cli, cli_json
from support.datasets import write_idx
from trainmark.reporting.command import reproducing_command

pytestmark = pytest.mark.usefixtures("numpy_backend")

LENET = ["lenet", "--framework=numpy", "--device=cpu", "--batch-size=2", "--threads=1"]
RACE = ["ab", *LENET, "--steps=2", "--warmup=0", "--budget=0.1", "--threshold=99"]


@pytest.fixture
def url(background, monkeypatch):
    monkeypatch.setenv("TRAINMARK_SERVER_TOKEN", "secret")
    server = background("serve", "team", "--port=0", as_json=False)
    server.await_text("the token")
    return re.search(r"http://127\.0\.0\.1:\d+", server.stderr.read_text())[0]


def test_ab_posts_both_sides_and_fails_if_it_cannot(url):
    cli(*RACE, f"--post={url}")
    posted = trainmark.load("team")
    assert [(each.label, each.repeats) for each in posted] == [("A", 2), ("B", 2)]
    assert posted == trainmark.load()

    refused = cli(*RACE, f"--post={url}", "--json", TRAINMARK_SERVER_TOKEN="wrong")
    assert refused.returncode == 1
    assert "The results are stored" in refused.stderr
    assert json.loads(refused.stdout)["results"][0]["observations"] == 2


def test_health_takes_a_layout_and_times_real_data_in_two_long_turns():
    write_idx("digits")
    finished = cli("health", *LENET, "--data=digits", "--layout=nhwc", "--repeats=1", "--json")
    case = json.loads(finished.stdout)["case"]
    assert (case["layout"], case["data"]) == ("channels-last", str(Path("digits").absolute()))
    alone, _ = trainmark.load()
    assert (alone.settings["health_phase"], alone.workload.data_format) == ("alone", "idx")
    assert len(alone.records[0].windows) == 2


def test_a_stored_results_command_measures_it_again_in_the_same_way():
    Path("python").write_text(
        f'#!/bin/sh\necho >> {Path.cwd()}/started\nexec {sys.executable} "$@"'
    )
    Path("python").chmod(0o755)
    flags = ["--python=numpy=./python", "--memory-cap=2G", "--repeats=2"]
    assert cli("run", *LENET, "--steps=2", "--warmup=0", *flags).returncode == 0
    Path("started").unlink()
    command = reproducing_command(*trainmark.load())
    assert "--memory-cap 2G" in command
    assert cli(*shlex.split(command)[1:]).returncode == 0
    first, second = trainmark.load()
    assert (second.case, second.repeats) == (first.case, 2)
    assert Path("started").read_text() == "\n" * 2


def test_tunes_command_keeps_the_cap_that_was_given():
    narrowed = ["--precision=fp32", "--compile=off", "--memory-cap=2G", "--budget=12"]
    _, (found,) = cli_json("tune", *LENET, *narrowed)
    assert found["command"].endswith(" --memory-cap 2G")
