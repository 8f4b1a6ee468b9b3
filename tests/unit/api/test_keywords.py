"""The functions take their commands' arguments and flags."""

import inspect
import pkgutil
import pydoc
import typing
from collections.abc import Sequence
from pathlib import Path

import pytest
import typer

import trainmark
from support.in_process import cli, cli_json
from support.parity import unlike
from trainmark.cli.app import app

ARGUMENTS = {
    "run": ["lenet"],
    "verify": ["lenet"],
    "ab": ["lenet"],
    "compare": ["base", "new"],
    "tune": ["lenet"],
    "health": [],
    "explain": ["lenet"],
    "report": [],
}
PLANNED = {"framework": "torch", "device": "cpu", "dry_run": True}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_function_has_its_commands_arguments_in_order_and_its_flags_with_types(name):
    flags = typer.main.get_command(app).commands[name].params
    function = getattr(trainmark, name)
    parameters = inspect.signature(function).parameters
    assert parameters.keys() == {flag.name for flag in flags} - {"json", "markdown"}
    assert [n for n, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD] == [
        flag.name for flag in flags if flag.param_type_name == "argument" and flag.name != "command"
    ]
    assert all(each.annotation is not each.empty for each in parameters.values())
    assert "return" in typing.get_type_hints(function)
    assert all(f"  {each}: " in pydoc.render_doc(function) for each in parameters)


def test_a_keywords_type_and_default_come_from_its_declaration():
    parameters = inspect.signature(trainmark.ab).parameters
    assert parameters["batch_size"].annotation == int | str | Sequence[int | str] | None
    assert parameters["lr"].annotation == float | str | None
    assert parameters["dry_run"].annotation == bool | None
    assert "budget: The most time for each case. Default: 110." in trainmark.ab.__doc__


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_misspelt_keyword_is_named_with_the_one_meant(name):
    meant = "label" if name in ("compare", "report") else "framework"
    with pytest.raises(trainmark.InputError, match=f"'{meant}s'. Did you mean '{meant}'"):
        getattr(trainmark, name)(*ARGUMENTS[name], **{f"{meant}s": None})


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("ab", {"json": True}, r"Call to_dict\(\)"),
        ("compare", {"markdown": True}, r"Call to_markdown\(\)"),
        ("ab", {"threshold": 100}, "percentage below 100"),
        ("ab", {"b": "--bach-size 3"}, "--b: .*--bach-size"),
        ("ab", {"b": "--help"}, "--b: .*--help"),
        ("ab", {"b": {"bach_size": 3}}, "--b: .*Did you mean 'batch_size'"),
        ("ab", {"b": {"results": "other"}}, "holds for both sides"),
        ("ab", {"a": {"budget": 3}}, "holds for both sides"),
        ("ab", {"a": 5}, "--a takes flags"),
        ("ab", {"repeats": 3}, "unknown option 'repeats'"),
        ("explain", {"dry_run": True}, "unknown option 'dry_run'"),
        ("tune", {"data": "a", "seq_len": "x"}, "--seq-len takes a whole number"),
        ("compare", {"any_hardware": "no"}, "True or False"),
        ("compare", {}, "no results folder at base"),
        ("health", {"baseline": Path("gone")}, "no results folder at gone"),
        ("report", {"output": "-"}, "must name a file"),
        ("report", {"folder": "a", "results": "b"}, "name the folder once"),
    ],
)
def test_bad_input_raises_and_prints_nothing(name, keywords, message, capsys):
    with pytest.raises(trainmark.InputError, match=message):
        getattr(trainmark, name)(*ARGUMENTS[name], **keywords)
    assert capsys.readouterr() == ("", "")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trainmark.explain(), "name what to explain"),
        (lambda: trainmark.tune(None), "needs 'model'"),
        (lambda: trainmark.tune(["lenet", "resnet20"]), "tune takes one model"),
        (lambda: trainmark.compare("base", None), "needs 'new'"),
    ],
)
def test_none_is_an_argument_left_out(call, message):
    with pytest.raises(trainmark.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("side", "threshold"),
    [
        ("--batch-size 16 --no-tuning", "2%"),
        (["--batch-size", 16, "--no-tuning"], 2.0),
        ({"batch_size": 16, "no_tuning": True, "lr": None}, 2),
    ],
    ids=["text", "words", "keywords"],
)
def test_ab_plans_what_its_command_does(side, threshold):
    flags = ["--framework=torch", "--device=cpu", "--dry-run", "--b=--batch-size 16 --no-tuning"]
    _, printed = cli_json("ab", "lenet", *flags, "--threshold=2")
    races = trainmark.ab("lenet", b=side, threshold=threshold, **PLANNED)
    assert unlike({"threshold": 0.02, "results": printed}, races) == []
    assert (races[0].b.case.batch_size, races[0].b.case.tuning) == (16, False)
    assert races._text() == cli("ab", "lenet", *flags).stdout.strip("\n")


def test_a_side_may_be_a_command():
    a, b = ["env", "a.py"], ["env", Path("b.py")]
    (race,) = trainmark.ab(a={"command": a}, b={"command": b}, dry_run=True)
    assert "command: env a.py -> env b.py" in race.differences
    assert trainmark.ab(a="-- env a.py", b="-- env b.py", dry_run=True) == [race]


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(UserWarning, match="--loss-scale 128 is not used") as caught:
        trainmark.run("nvidia", precision="bf16", devices=1, dry_run=True)
    assert {each.filename for each in caught} == {__file__}


def test_no_module_can_take_a_public_names_place():
    modules = {each.name for each in pkgutil.iter_modules(trainmark.__path__)}
    assert modules & set(trainmark.__all__) == set()
    assert all(hasattr(trainmark, name) for name in trainmark.__all__)
