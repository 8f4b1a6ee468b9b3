"""`--set`: from what is typed to the arguments of the user's function."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainmark import InputError
from trainmark.models.own_arguments import typed_arguments
from trainmark.options.assignments import assignments_text, parse_assignments
from trainmark.options.parsing import parse_options
from trainmark.planning.suites.catalog import find_suite


def parsed(value):
    return parse_assignments("--set", value).values


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (["width=64, 128,", "act = gelu"], {"width": ("64", "128"), "act": ("gelu",)}),
        ("width=64,128,drop-rate=0.1", {"width": ("64", "128"), "drop_rate": ("0.1",)}),
        ("sizes=(1, 2),[3,4]", {"sizes": ("(1, 2)", "[3,4]")}),
        ("say='a,b=c',don't,won't", {"say": ("'a,b=c'", "don't", "won't")}),
        (
            {"w": range(2), "s": [(1, 2)], "on": True},
            {"w": ("0", "1"), "s": ("(1, 2)",), "on": ("true",)},
        ),
    ],
)
def test_values_are_split_at_the_commas_outside_brackets_and_quotes(value, expected):
    assert parsed(value) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"set": "width"}, "takes NAME=VALUES"),
        ({"set": ""}, "takes NAME=VALUES"),
        ({"set": "width="}, "gives width no value"),
        ({"set": ["w=1", "w=2"]}, "names w twice"),
        ({"set": "w=" + "1," * 60_000}, "at most 100,000"),
        ({"set": "batch_size=4"}, "with --batch-size"),
        ({"set": "seq_len=4", "seq_len": 8}, "--seq-len or --set seq_len, not both"),
    ],
)
def test_a_mistake_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        parse_options(given)


def test_a_value_gets_the_type_of_its_parameter():
    def net(width, rate=0.5, version="1", name: "str" = 0, fast=True, sizes=(), **others):
        pass

    typed = {"width": "064x", "rate": "1e-3", "version": "1.10", "name": "none", "fast": "off"}
    assert typed_arguments("net", net, typed | {"sizes": "(1, 2)", "other": "None"}) == {
        **typed,
        "rate": 0.001,
        "fast": False,
        "sizes": (1, 2),
        "other": None,
    }
    with pytest.raises(InputError, match="takes true or false"):
        typed_arguments("net", net, {"fast": "maybe"})


@given(st.text("ab,=()[] '\"\\", max_size=8), st.lists(st.integers(), max_size=3))
def test_a_value_from_python_reaches_the_function_and_is_printed_to_do_so_again(text, numbers):
    def net(text="", numbers=()):
        pass

    values = {"text": text, "numbers": numbers}
    lists = parse_assignments("--set", {name: [value] for name, value in values.items()})
    (chosen,) = parse_assignments("--set", assignments_text(*lists.combinations())).combinations()
    assert typed_arguments("net", net, chosen) == values


def test_a_suites_tables_and_the_flags_override_name_by_name():
    Path("suite.toml").write_text(
        'model = "lenet"\nset = { width = [1, 2], act = "relu" }\n'
        "[[cases]]\nset.depth = 3\n[[cases]]\nset = { width = 9 }\n[[exclude]]\nset.width = 2\n"
    )
    suite = find_suite({"models": "suite.toml", "set": "act=gelu"})
    assert [entry.sweep.set.values for entry in suite.entries] == [
        {"width": ("1", "2"), "act": ("gelu",), "depth": ("3",)},
        {"width": ("9",), "act": ("gelu",)},
    ]
    (exclusion,) = suite.exclusions
    cases = [{"width": "2", "depth": "3"}, {"width": "1"}, None]
    assert [each in exclusion["set"] for each in cases] == [True, False, False]
