"""Each planned case says what kind of thing it measures."""

from dataclasses import replace
from pathlib import Path

import pytest

from trainmark.options.parsing import parse_options
from trainmark.planning import subjects
from trainmark.planning.plan import make_plan, plan_suite
from trainmark.planning.suites.catalog import find_suite
from trainmark.worker.protocol import ModelInfo


@pytest.mark.parametrize(
    ("kind", "framework", "expected"),
    [("layers", None, ["torch", "tensorflow", "jax", "paddle"]), ("native", "jax", ["jax"])],
)
def test_an_own_models_kind_decides_its_frameworks_and_its_data(
    monkeypatch, kind, framework, expected
):
    recipe = replace(subjects.BuiltInModel("lenet").recipe, name="own:model", kind=kind)
    info = ModelInfo(recipe=recipe, takes=(), framework=framework)
    monkeypatch.setattr(subjects, "_describe", lambda *_: info)
    plan = make_plan(parse_options({"models": "own:model", "device": "cpu"}))
    assert [planned.case.framework for planned in plan] == expected
    facts = {(each.recipe.kind, each.dataset is None, each.workload) for each in plan}
    assert facts == {(kind, kind == "native", None)}


def test_a_config_mixes_built_in_models_and_plug_ins():
    Path("a.config").write_text("tools: torch,caffe\nexperiments:\n{\nfc;fcn5;-1;1;8;1;64;0.05\n}")
    plan = plan_suite(find_suite({"models": "a.config"}))
    assert [planned.recipe.kind for planned in plan] == ["built-in", "plugin"]
    assert [bool(planned.workload) for planned in plan] == [True, False]
