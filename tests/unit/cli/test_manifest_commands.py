"""`manifest` checks a command as that command will read it, and a suite as that suite."""

import shlex
from pathlib import Path

import pytest

from support.released import invoke


def manifest(line):
    return invoke("manifest", "slurm", *shlex.split(line))


@pytest.mark.parametrize(
    "command",
    [
        "tune lenet --budget 5m",
        "ab lenet --budget 1m --a=--no-tuning",
        "health --duration 10m --threshold 5",
        "verify --seq-len 8",
        "compat --loss-scale 128 nvidia --amp",
        "show --framework caffe",
        "data pack in out --seed 3",
    ],
)
def test_a_command_is_taken_with_its_own_options(command):
    printed = manifest(f"-- {command}")
    assert printed.status == 0, printed.stderr
    assert printed.stdout.endswith(f" trainmark {command}\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run lenet --budget 5m", "needs that"),
        ("tune lenat", "Did you mean 'lenet'"),
        ("tune lenet --budget soon", "--budget takes a number"),
        ("ab lenet '--a=--precision bf61'", "Did you mean 'bf16'"),
        ("health --threshold 200", "below 100"),
        ("compat nvidea", "Did you mean 'nvidia'"),
        ("run bad.toml", "bad.toml, line 2: unknown key 'batchsize'"),
        ("run hosts.toml", "chooses the hosts"),
    ],
)
def test_a_mistake_in_any_command_is_found_before_it_is_queued(command, message):
    Path("bad.toml").write_text('model = "lenet"\nbatchsize = 8')
    Path("hosts.toml").write_text('model = "lenet"\nhosts = "a"')
    printed = manifest(f"-- {command}")
    assert (printed.status, printed.stdout) == (2, "")
    assert message in printed.stderr


def test_the_job_fits_a_suites_largest_case():
    Path("s.toml").write_text(
        'model = "gpt2"\nprecision = "fp16"\n[[cases]]\ndevices = 2\n[[cases]]\ndevices = [4, 8]\n'
        "[[cases]]\nnodes = 3"
    )
    lines = manifest("-- run s.toml --loss-scale 8").stdout.splitlines()
    assert {"#SBATCH --nodes=3", "#SBATCH --gres=gpu:8"} <= set(lines)


def test_the_job_fits_the_larger_side_of_a_race():
    assert "--gres=gpu:4\n" in manifest("-- ab lenet '--b=--devices 4'").stdout


def test_a_suite_that_is_only_on_the_cluster_is_sized_by_the_flags():
    printed = manifest("--devices 2 -- run far.toml --loss-scale 8")
    assert "--gres=gpu:2\n" in printed.stdout
    assert "far.toml is not here" in printed.stderr


def test_a_size_goes_before_an_old_tools_name():
    assert manifest("--devices 2 -- compat nvidia").stdout.endswith("compat --devices=2 nvidia\n")
