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


@pytest.mark.parametrize("command", ["run far.toml {}", "ab far.toml {}", "compat {} nvidia"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batch-size 8 --global-batch-size 16", "not both"),
        ("--steps 5 --epochs 1", "not both"),
        ("--steps 5 --target-accuracy 0.9", "not with --steps"),
        ("--device cpu --device-ids 0", "cannot go with --device cpu"),
    ],
)
def test_flags_that_contradict_are_refused_whatever_else_is_unknown(command, flags, message):
    printed = manifest(f"-- {command.format(flags)}")
    assert (printed.status, printed.stdout) == (2, "")
    assert message in printed.stderr


def test_a_sides_flag_replaces_its_rival_also_where_the_suite_is_absent():
    assert manifest("-- ab far.toml --batch-size 8 --b=--global-batch-size=16").status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("slurm --nodes 2 -- tune lenet", "this job has 2"),
        ("slurm -- ab lenet '--b=--nodes 3'", "this job has 3"),
        ("kubernetes --image x -- ab lenet --strategy ps", "this job has 2"),
        ("slurm -- tune lenet,fcn5", "tune takes one model."),
        ("slurm --devices 1,2 -- tune lenet", "tune takes one value of --devices."),
    ],
)
def test_what_tune_or_ab_would_refuse_on_the_cluster_is_refused_now(line, message):
    printed = invoke("manifest", *shlex.split(line))
    assert (printed.status, printed.stdout) == (2, "")
    assert message in printed.stderr


@pytest.mark.parametrize(
    "line",
    [
        "slurm -- ab lenet --strategy ps --devices 2",
        "kubernetes --image x -- tune lenet --devices 2 --batch-size 8,16 --framework torch,jax",
        "slurm --nodes 2 --setup 'export TRAINMARK_LAUNCHER=none' -- tune lenet",
    ],
)
def test_tune_and_ab_are_taken_where_they_will_see_no_launcher(line):
    assert invoke("manifest", *shlex.split(line)).status == 0


@pytest.mark.parametrize(
    ("top", "excluded", "gpus"),
    [
        ('model = "lenet"', "", 1),
        ('model = "lenet"', 'device = "gpu"', 1),
        ('model = "lenet"', 'device = "cpu"', 8),
        ('model = ["lenet", "fcn5"]', 'model = "lenet"', 8),
        ('model = "lenet"', 'framework = ["torch", "tensorflow", "jax"]', 8),
        ('model = "lenet"\nframework = "jax"', 'compile = "on"', 1),
        ('model = "lenet"', "threads = 1", 8),
        ('model = "far.py:build"', "", 1),
        ('model = "far.py:build"', 'optimizer = ["sgd", "momentum", "adam"]', 8),
    ],
)
def test_a_case_that_is_sure_to_be_excluded_gets_no_gpus(top, excluded, gpus):
    Path("s.toml").write_text(f"{top}\ndevices = [1, 8]\n[[exclude]]\ndevices = 8\n{excluded}")
    assert f"--gres=gpu:{gpus}\n" in manifest("-- run s.toml").stdout


def test_an_excluded_strategy_gets_no_servers():
    Path("s.toml").write_text(
        'model = "lenet"\nstrategy = ["allreduce", "ps"]\n[[exclude]]\nstrategy = "ps"'
    )
    assert invoke("manifest", "kubernetes", "--image=x", "s.toml").stdout.count("kind: Job") == 1


def test_the_job_has_the_hosts_that_run_demands_before_it_excludes():
    Path("s.toml").write_text('model = "lenet"\nnodes = [1, 2]\n[[exclude]]\nnodes = 2')
    assert "needs that many hosts" in invoke("run", "s.toml", "--dry-run").stderr
    assert "--nodes=2\n" in manifest("-- run s.toml").stdout


def test_a_suite_that_excludes_every_case_is_refused():
    Path("s.toml").write_text('model = "lenet"\n[[exclude]]\ndevices = 1')
    assert "leave no case" in manifest("-- run s.toml").stderr


@pytest.mark.parametrize(
    ("tool", "ids_and_count", "asked"),
    [
        ("torch", "-1; 4", []),
        ("torch", "2,3; 2", ["#SBATCH --gres=gpu:4"]),
        ("mine", "0,1; 2", ["#SBATCH --gres=gpu:2"]),
        ("absent", "0,1; 2", []),
    ],
)
def test_a_dlbench_config_gets_the_gpus_that_its_rows_name(tool, ids_and_count, asked):
    Path("tools/mine").mkdir(parents=True)
    Path("tools/mine/minebm.py").touch()
    Path("d.config").write_text(f"tools: {tool}\n{{\nfc; fcn5; {ids_and_count}; 8; 1; 64; 0.1\n}}")
    printed = manifest("-- run d.config")
    assert printed.status == 0, printed.stderr
    assert [line for line in printed.stdout.splitlines() if "--gres" in line] == asked


def test_an_old_tools_flags_are_said_not_to_size_the_job():
    assert "fluid's flags do not size the job" in manifest("-- compat fluid --gpus 4").stderr


@pytest.mark.parametrize("flag", ["--devices", "--servers"])
def test_a_size_given_twice_is_the_commands_and_that_is_said(flag):
    printed = manifest(f"{flag} 4 -- run lenet --strategy ps {flag} 2")
    assert printed.stdout.endswith(f"ps {flag} 2\n")
    assert f"manifest's {flag} 4 is not used" in printed.stderr


def test_spare_gpus_need_no_note():
    assert not manifest("--gpus 4 -- run lenet --devices 2").stderr


def test_a_size_goes_before_the_end_of_the_flags():
    assert manifest("--devices 2 -- run -- lenet").stdout.endswith("run --devices=2 -- lenet\n")
