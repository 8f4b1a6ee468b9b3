"""The release's commands, flags, exit codes and JSON fields."""

import functools

import pytest
import typer

from support.datasets import write_idx
from support.released import invoke, lost_fields, lost_values, printed_json, released
from trainmark.cli.app import app

COMMANDS = released("commands")
# What may stand where the release had each kind.
AS_GOOD = {"switch": {"switch"}, "value": {"value", "values"}, "values": {"values"}}


@functools.cache
def command_at(line):
    if line == "trainmark":
        return typer.main.get_command(app)
    parent, _, name = line.rpartition(" ")
    group = command_at(parent)
    return group.get_command(typer.Context(group), name)


def kind_of(parameter):
    if getattr(parameter, "is_flag", False):
        return "switch"
    return "values" if parameter.multiple or parameter.nargs == -1 else "value"


def parameters_of(line, type_name):
    return [each for each in command_at(line).params if each.param_type_name == type_name]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_keeps_its_flags(line):
    options = parameters_of(line, "option")
    kinds = {flag: kind_of(option) for option in options for flag in option.opts}
    expected = COMMANDS[line]["flags"]
    assert [flag for flag, kind in expected.items() if kinds.get(flag) not in AS_GOOD[kind]] == []
    assert [option.opts for option in options if option.required] == []


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_keeps_its_arguments_in_order_and_demands_no_more(line):
    arguments, expected = parameters_of(line, "argument"), COMMANDS[line]["arguments"]
    for argument, old in zip(arguments[: len(expected)], expected, strict=True):
        assert kind_of(argument) in AS_GOOD[old["takes"]]
        assert old["required"] or not argument.required
    assert not any(argument.required for argument in arguments[len(expected) :])


@pytest.mark.parametrize(("line", "status"), released("exit-codes").items())
def test_a_command_keeps_its_exit_code(line, status):
    printed = invoke(*line.split())
    assert printed.status == status, printed.stderr


@pytest.mark.parametrize(("output", "line"), released("json-commands").items())
def test_json_keeps_its_fields(output, line):
    assert lost_fields(output, printed_json(*line.split())) == []


def test_data_pack_keeps_its_fields(tmp_path):
    write_idx(tmp_path / "digits", train=4, test=2)
    assert lost_fields("data pack", printed_json("data", "pack", "digits", "out", "--json")) == []


def test_list_keeps_its_models_and_suites():
    listed = printed_json("list", "--json")
    for kind, expected in released("list").items():
        assert lost_values(expected, {each["name"]: each for each in listed[kind]}) == []
