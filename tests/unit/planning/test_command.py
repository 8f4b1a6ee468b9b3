"""From the words after `--` to planned cases."""

import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from support.released import invoke
from trainmark.cli.app import read_flags
from trainmark.options.declarations import OPTIONS
from trainmark.options.for_commands import FOR_COMMANDS
from trainmark.planning.command import short_name
from trainmark.planning.plan import plan_notices, plan_suite
from trainmark.planning.suites.catalog import find_suite
from trainmark.schema.command import filled


def suite(line):
    return find_suite(read_flags(["run", *shlex.split(line)]))


def plan(line):
    return plan_suite(suite(line))


def test_a_command_is_one_untuned_case_with_all_its_own_flags():
    (planned,) = plan("--steps 5 -- env train.py --steps 9 --help -- -x")
    case = planned.case
    assert (
        planned.command
        == case.command
        == ("env", "train.py", *["--steps", "9", "--help", "--", "-x"])
    )
    assert (planned.recipe.kind, case.model, case.framework) == ("command", "train.py", "command")
    assert (case.steps, case.threads, case.tuning, case.optimizer) == (5, 0, False, "own")
    assert (len(planned.topology.placements), planned.variables) == (1, ())


def test_python_takes_a_list_of_words():
    (found,) = trainmark.run(command=[Path(sys.executable), "a.py", 3], dry_run=True)
    assert (found.status, found.case.command) == ("planned", (sys.executable, "a.py", "3"))
    for command, message in (("python a.py", "list of words"), ([], "empty"), (["a\0"], "null")):
        with pytest.raises(trainmark.InputError, match=message):
            trainmark.run(command=command, dry_run=True)


@pytest.mark.parametrize(
    "words", ["lenet", "LeNet,fcn5 resnet20", "own.py:net", "a.b:c", "tour", "x.toml", "'a b.toml'"]
)
def test_models_and_suites_after_the_dashes_are_still_those(words):
    Path("a b.toml").touch()
    found = read_flags(["run", "--", *shlex.split(words)])
    assert {name: list(each) for name, each in found.items()} == {"models": shlex.split(words)}


def test_two_dashes_may_be_an_options_value():
    assert read_flags(["run", "--label", "--", "--", "env"]) == {"label": "--", "command": ["env"]}


def test_set_sweeps_only_the_names_that_it_is_given():
    kept = ['{"a": {"b": 1}}', "${batch_size}", "{other}", "{0..9}.tar", "{}"]
    line = "--set batch_size=8,16 --set \"opt-name='a, b'\" -- env -b={batch_size} {opt-name} "
    found = plan(line + shlex.join(kept))
    assert [each.command for each in found] == [("env", f"-b={n}", "a, b", *kept) for n in (8, 16)]
    assert found[0].case.command[1:3] == ("-b={batch_size}", "{opt-name}")
    assert plan_notices(suite(line + shlex.join(kept)), found) == [
        "{other} reaches the command as it is. --set other=VALUES would fill it in."
    ]


@given(st.text("{}$a-_ b"), st.text("{}ab"))
def test_a_value_is_filled_in_once_and_nothing_else_changes(text, value):
    assert filled(text, {}) == text
    assert filled("x{a}{b}", {"a": value, "b": "1"}) == f"x{value}1"


def test_leading_variables_act_as_in_a_shell():
    Path("bin").mkdir()
    Path("bin/only-here").touch(mode=0o755)
    (planned,) = plan("-- A=1 PATH=bin only-here B=2")
    assert planned.command == ("env", "A=1", "PATH=bin", "only-here", "B=2")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("A=a.py python -u src/train.py --config b.py", "train.py"),
        ("python -m pkg.train --config b.py", "pkg.train"),
        ("python -m torch.distributed.run --nproc-per-node 2 train.py", "train.py"),
        ("bash -c 'cd a && python train.py'", "train.py"),
        ("./scripts/go.sh", "go.sh"),
        ("/usr/bin/make train", "make"),
    ],
)
def test_a_command_has_a_short_name(line, name):
    assert short_name(shlex.split(line)) == name


def test_only_the_words_to_run_keep_a_secret():
    found = plan("--set t=first-one,second-one -- API_KEY=third-one env --hf_token {t}")
    assert [each.command[-1] for each in found] == ["first-one", "second-one"]
    assert [each.case.set for each in found] == [{"t": "***"}, {"t": "*** (2)"}]
    assert {each for each in found[1].secrets if "-one" in each} == {"second-one", "third-one"}
    assert "-one" not in repr(found)


def test_the_secrets_that_it_inherits_are_masked_too(monkeypatch):
    secret = {"WANDB_API_KEY": "inherited-one", "HF_TOKEN": "inherited-one-too"}
    plain = {"PWD": "/inherited", "EOS_TOKEN": "inherited-end", "USE_TOKEN": "inherit"}
    for name, value in (secret | plain).items():
        monkeypatch.setenv(name, value)
    (found,) = plan("-- env")
    assert [each for each in found.secrets if "inherit" in each] == [*secret.values()][::-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run -- no-such-program", "'no-such-program' is not on the PATH"),
        ("run -- lenett", "For the model lenet"),
        ("run -- train.py", "-- python train.py"),
        ("run -- 'env train.py --url http://a'", "quoted as one word"),
        ("run -- A=1", "only sets variables"),
        ("run -- --steps 5 env", "options go before the --"),
        ("run lenet -- env", "a model or a command, not both"),
        ("run x.toml -- env", "a model or a command, not both"),
        ("run env train.py --unheard-of 1", "after two dashes"),
        ("run --steps 3 HF_TOKEN=s3cret env", "-- HF_TOKEN=... ..."),
        ("run train.py", "-- python train.py"),
        ("run lenet --step-function f", "--step-function needs a command"),
        ("run --samples-per-step 8", "--samples-per-step needs a command"),
        ("ab lenet --a '--samples-per-step 8'", "--samples-per-step needs a command"),
        ("run --precision fp32 -- env", "--precision cannot apply to a command"),
        ("ab --b '--seed 0' -- env", "--seed cannot apply to a command"),
        ("ab --epochs 1 --a '--steps 5' --b '--steps 6' -- env", "--epochs cannot apply"),
        ("manifest slurm --nodes 2 -- run -- env", "--nodes cannot apply to a command"),
    ],
)
def test_a_mistake_is_named_with_its_way_out(line, message):
    Path("train.py").touch()
    printed = invoke(*shlex.split(line))
    assert (printed.status, message in printed.stderr) == (2, True), printed.stderr
    assert "s3cret" not in printed.stderr


def test_a_name_that_fills_nothing_is_refused():
    with pytest.raises(trainmark.InputError, match=r"needs \{worker} in .* It has \{workers}"):
        plan("--set worker=1,2 -- env {workers}")


def test_each_option_that_decides_the_work_or_its_place_is_refused():
    assert len(refused := OPTIONS.keys() - {"models", *FOR_COMMANDS}) > 30
    for name, value in (("no_tuning", True), ("device", "auto"), ("hosts", "a"), ("lr", 1)):
        assert name in refused
        with pytest.raises(trainmark.InputError, match=f"{OPTIONS[name].flag} cannot apply"):
            find_suite({"command": ["env"], name: value})


def test_a_launchers_ranks_do_not_each_run_the_command(monkeypatch):
    variables = {"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 2}
    for name, value in (variables | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500}).items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(trainmark.InputError, match="put the launcher in the command"):
        suite("-- env")


def test_a_manifest_sizes_the_job_and_leaves_the_command_alone():
    command = "run --steps 5 -- only-on-the-cluster --nodes 3 'a b'"
    script = invoke("manifest", "slurm", "--gpus", "4", "--", *shlex.split(command)).stdout
    assert "--gres=gpu:4" in script
    assert script.endswith(f" trainmark {command}\n")


def test_each_side_of_a_race_may_have_its_own_command():
    printed = invoke("ab", "--dry-run", "--a", "-- env a.py", "--b", "-- env b.py --api-key s3cret")
    assert "command: env a.py -> env b.py --api-key ***" in printed.stdout
