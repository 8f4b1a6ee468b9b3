"""Each way makes five steps, and checks that the hooks did not change their result."""

import pytest

from support.recordings import record, single_steps

FIVE_STEPS = single_steps(*[None] * 5)
JAX_WAYS = [
    *("decorated", "donating", "assigned", "rebound", "wrapped_later", "pmap_of_partial"),
    *("from_a_factory", "ahead_of_time", "on_an_instance", "method"),
]
OTHER_WAYS = {
    "tensorflow": ["tf_decorated", "tf_wrapped_later", "tf_method"],
    "torch": ["torch_decorated", "torch_wrapped_later"],
    "paddle": ["paddle_wrapped_later"],
}


def named(ways):
    return [f"{way}=train_step" for way in ways]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    ways = named([*JAX_WAYS, "only_traced"])
    return record(tmp_path_factory.mktemp("jax"), "jax", "jax_ways.py", ways)


@pytest.mark.parametrize("way", JAX_WAYS)
def test_each_call_of_a_jax_function_is_one_step(report, way):
    assert report(way)["updates"] == FIVE_STEPS
    assert report(way)["training"]["framework"] == "jax"


def test_only_the_first_step_compiles(report):
    assert report("decorated")["compilations"] == 1


def test_a_call_made_while_tracing_is_no_step(report):
    assert report("only_traced")["updates"] == []


@pytest.mark.slow
@pytest.mark.parametrize("framework", OTHER_WAYS)
def test_each_call_of_another_frameworks_compiled_function_is_one_step(tmp_path, framework):
    report = record(tmp_path, framework, "compiler_ways.py", named(OTHER_WAYS[framework]))
    for way in map(report, OTHER_WAYS[framework]):
        assert way["updates"] == FIVE_STEPS
        assert way["training"]["framework"] == framework
    assert report(OTHER_WAYS[framework][0])["compilations"] == 1
