import inspect
import typing

import pytest

import trainmark
from support.keyword_types import FUNCTIONS, MODULE, module


def test_the_types_are_as_the_options_are_declared():
    assert MODULE.read_text() == module(), "run `make docs`"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_type_checker_sees_the_keywords_that_a_function_takes(name):
    function = getattr(trainmark, name)
    written = typing.get_type_hints(function)
    (unpacked,) = typing.get_args(written.pop("options"))
    del written["return"]
    taken = {n: each.annotation for n, each in inspect.signature(function).parameters.items()}
    assert written | typing.get_type_hints(unpacked) == taken
