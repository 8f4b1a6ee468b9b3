"""What `trainmark ab` refuses, and the example that uses it."""

import shlex
from pathlib import Path

import pytest
import yaml

import trainmark
from support.commands import ROOT
from support.in_process import cli
from trainmark.cli.app import read_flags

QUICK = ["--framework=paddle", "--device=cpu", "--batch-size=8", "--steps=4", "--warmup=1"]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("--precision fp32,bf16", "must pair off"),
        ("--bach-size 3", "--bach-size"),
        ("--label 'open", "No closing quotation"),
        ("--results other", "holds for both sides"),
    ],
)
def test_a_bad_side_is_refused_before_any_work(side, message):
    finished = cli("ab", "lenet", *QUICK, "--b", side)
    assert finished.returncode == 2
    assert message in finished.stderr
    assert not Path("trainmark-results").exists()


def test_the_pull_request_workflow_is_sound_and_puts_no_branchs_name_in_a_shell():
    workflow = yaml.safe_load((ROOT / "examples/pull-request.yml").read_text())
    scripts = [step.get("run", "") for step in workflow["jobs"]["race"]["steps"]]
    assert "${{" not in "".join(scripts)
    (race,) = [script for script in scripts if "trainmark ab" in script]
    flags = read_flags(shlex.split(race.replace("\\\n", " ").partition("|")[0])[1:])
    assert read_flags(["ab", *shlex.split(flags["a"])]) == {"revision": "HEAD^1"}
    assert (ROOT / flags["command"][1]).is_file()


def test_the_example_workflow_and_its_suite_are_sound():
    workflow = yaml.safe_load((ROOT / "examples/nightly.yml").read_text())
    scripts = [step.get("run", "") for step in workflow["jobs"]["race"]["steps"]]
    (race,) = [script for script in scripts if "trainmark ab" in script]
    words = shlex.split(race.replace("\\\n", " ").partition("|")[0])
    (suite,) = read_flags(words[1:])["models"]
    assert len(trainmark.run(ROOT / suite, dry_run=True)) > 1
