"""The release's Python names and keywords."""

import inspect
from pathlib import Path

import pytest

import trainmark
import trainmark.layers
from support.released import RECORDS, lost_values, released

PYTHON = released("python")


@pytest.mark.parametrize("module", [trainmark, trainmark.layers], ids=lambda each: each.__name__)
def test_a_module_keeps_its_names(module):
    names = PYTHON["names"][module.__name__]
    assert [name for name in names if not (name in module.__all__ and hasattr(module, name))] == []


@pytest.mark.parametrize(("name", "expected"), PYTHON["layers"].items())
def test_a_layer_keeps_its_parameters_in_order_and_their_defaults(name, expected):
    parameters = list(inspect.signature(getattr(trainmark.layers, name)).parameters.values())
    kept = [
        {"name": each.name, "kind": each.kind.name, "default": repr(each.default)}
        for each in parameters[: len(expected)]
    ]
    assert lost_values(expected, kept) == []
    assert all(each.default is not each.empty for each in parameters[len(expected) :])


@pytest.mark.parametrize(("name", "expected"), PYTHON["attributes"].items())
def test_a_class_keeps_its_attributes(name, expected):
    kind = getattr(trainmark, name)
    declared = {field for base in kind.__mro__ for field in inspect.get_annotations(base)}
    assert set(expected) - declared - set(dir(kind)) == set()


def test_an_input_error_is_a_value_error():
    assert issubclass(trainmark.InputError, ValueError)


@pytest.mark.parametrize(("keyword", "call"), PYTHON["run"].items())
def test_run_plans_the_same_cases_from_a_keyword(keyword, call):
    Path("hosts.txt").write_text("localhost\n")
    results = trainmark.run(**call["keywords"])
    assert lost_values(call["cases"], [result.case for result in results]) == []


def test_run_takes_an_address_to_post_to():
    with pytest.raises(trainmark.InputError, match="http"):
        trainmark.run("lenet", dry_run=True, post="no address")


@pytest.mark.parametrize(("keyword", "value"), PYTHON["verify"].items())
def test_verify_takes_a_keyword(keyword, value):
    """The unknown model ends the call before any work, and after its keywords are checked."""
    with pytest.raises(trainmark.InputError, match="nonesuch"):
        trainmark.verify(models="nonesuch", **{keyword: value})
    with pytest.raises(trainmark.InputError, match=f"{keyword}_x"):
        trainmark.verify(models="nonesuch", **{f"{keyword}_x": value})


def test_load_takes_a_folder_or_reads_the_usual_one():
    Path("trainmark-results").symlink_to(RECORDS["replicas"])
    assert [result.case.devices for result in trainmark.load()] == [2]
    assert trainmark.load(results=str(RECORDS["replicas"])) == trainmark.load()
