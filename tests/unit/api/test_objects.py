"""Python's objects as arguments: each is taken for its value or refused, never for its repr."""

import datetime
import io
from pathlib import Path

import numpy as np
import pytest

import trainmark
from support.records import store_case
from trainmark.models.layers import Dense
from trainmark.options.parsing import parse_values


@pytest.mark.parametrize(
    "call",
    [
        lambda results: trainmark.compare(results, results),
        lambda results: trainmark.compare("all", results[0]),
        lambda results: trainmark.report(results),
        lambda results: trainmark.report(results=results),
        lambda results: trainmark.load(results),
        lambda results: trainmark.load(results[:0]),
    ],
)
def test_results_in_place_of_a_folder_are_told_of_folders_and_labels(call):
    store_case("all", [1])
    with pytest.raises(trainmark.InputError, match=r"results folder, not this Result.*base_label"):
        call(trainmark.load("all"))


def test_an_open_file_is_no_output():
    store_case("all", [1])
    with pytest.raises(trainmark.InputError, match="--output takes a path, not this StringIO"):
        trainmark.report("all", output=io.StringIO())
    assert list(Path().iterdir()) == [Path("all")]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"set": {"act": io.StringIO}}, "act in --set .* the class StringIO.*partial"),
        ({"set": {"act": [1, (2, {"a": len})]}}, "act in --set .* this builtin"),
        ({"set": {"act": (n for n in (1, 2))}}, "this generator"),
        ({"label": object()}, "--label takes text"),
        ({"results": ["a"]}, "--results takes a path"),
        ({"data": [np.zeros(2)]}, "--data takes a path"),
        ({"python": {"jax": None}}, "--python takes a path, not None"),
        ({"ssh": ["ssh", "-p", "22"]}, "--ssh takes a command as text"),
        ({"command": ["python", ["a.py"]]}, "not this list"),
        ({"batch_size": b"12"}, "whole number"),
        ({"batch_size": np.array(2.5)}, "whole number"),
    ],
)
def test_an_object_that_text_cannot_stand_for_is_refused(given, message):
    with pytest.raises(trainmark.InputError, match=message):
        parse_values(given)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("label", 0.5, "0.5"),
        ("label", (1, "a"), "(1, 'a')"),
        ("label", "<old>", "<old>"),
        ("results", datetime.date(2020, 1, 2), "2020-01-02"),
        ("results", 7, "7"),
        ("results", Path("a"), "a"),
        ("batch_size", [np.array(2), np.array([4, 8])], "2,4,8"),
        ("set", {"width": np.array([2, 4]), "on": np.True_}, "width=2,4,on=true"),
        ("set", {"size": [(np.int64(1), 2), None], "at": Path("a")}, "size=(1, 2),None,at=a"),
    ],
)
def test_a_value_means_what_its_text_does(name, value, text):
    assert parse_values({name: value}) == parse_values({name: text})


def test_a_switch_that_is_off_goes_with_a_command():
    planned = {"command": ["env", "a.py"], "dry_run": True}
    (result,) = trainmark.run(no_tuning=False, input_only=False, **planned)
    assert result.case == trainmark.run(**planned)[0].case
    with pytest.raises(trainmark.InputError, match="never tuned"):
        trainmark.run(no_tuning=True, **planned)


def test_layers_load_on_first_use(monkeypatch):
    monkeypatch.delitem(vars(trainmark), "layers", raising=False)
    assert trainmark.layers.Dense is Dense
