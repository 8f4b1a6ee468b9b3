"""The rows that the benchmarks declare, and their arithmetic. Nothing is measured."""

from pathlib import Path

import pytest
from ab_verdicts import shares
from against_plain_scripts import mean_over_cells
from bench import declared_rows
from input_pipelines import RATIO, best
from runner.rows import Form, select
from targets import geometric_mean


def chosen(form, *names):
    return {row.name: row for row in select(declared_rows(form, Path("absent"), None), names)}


def test_the_short_form_keeps_every_benchmark_of_the_long_one():
    short, long = (chosen(Form(long=each)) for each in (False, True))
    assert short.keys() < long.keys()
    assert {name.split("/")[0] for name in short} == {name.split("/")[0] for name in long}


def test_the_short_mean_has_each_framework_and_model_once_and_says_so():
    mean = chosen(Form())["plain/mean"]
    _, frameworks, models = zip(*(part.split("/") for part in mean.parts), strict=True)
    assert sorted(frameworks) == ["jax", "paddle", "tensorflow", "torch"]
    assert sorted(models) == ["fcn5", "gpt2", "lstm-ptb", "resnet20"]
    assert "4 of the 16" in mean.covers
    assert len(chosen(Form(long=True))["plain/mean"].parts) == 16


def test_a_row_that_cannot_run_names_the_way_out():
    rows = chosen(Form(), "timm", "revision/help")
    assert "make timm-env" in rows["timm/resnet50"].obstacle
    assert "--revision" in rows["revision/help"].obstacle


def test_the_mean_over_keras_counts_only_rows_that_have_keras():
    def cell(ratio, *names):
        return [geometric_mean(name, "x", [ratio, 4 * ratio]) for name in names]

    both = ("over plain", "untuned over plain")
    plain, keras, _ = mean_over_cells({"a": cell(1, *both, "over Keras"), "b": cell(9, *both)})
    assert (plain.name, plain.observations) == (
        "over plain, mean of 2 rows",
        pytest.approx((3, 12)),
    )
    assert (keras.name, keras.value) == ("over Keras, mean of 1 rows", pytest.approx(2))


def test_the_best_pipeline_is_held_to_the_higher_target():
    ratios = {"a": [1.1, 1.1], "b": [1.4, 1.4], "c": [1.2, 1.2]}
    (figure,) = best({row: [geometric_mean(RATIO, "x", each)] for row, each in ratios.items()})
    assert (figure.value, figure.verdict) == (pytest.approx(1.4), "missed")


@pytest.mark.parametrize(
    ("kind", "counts", "verdicts"),
    [
        ("same", {"same": 15, "faster": 1, "inconclusive": 4}, ["met", "met"]),
        ("same", {"same": 14, "faster": 1, "slower": 1, "inconclusive": 4}, ["missed", "missed"]),
        ("slowed", {"slower": 18, "same": 2}, ["met"]),
        ("slowed", {"slower": 17, "same": 3}, ["missed"]),
        ("slowed", {"slower": 3}, ["inconclusive"]),
        ("slowed", {"same": 3}, ["missed"]),
    ],
)
def test_twenty_tries_of_ab_are_counted_and_fewer_get_an_interval(kind, counts, verdicts):
    tries = [verdict for verdict, count in counts.items() for _ in range(count)]
    assert [figure.verdict for figure in shares(kind, tries)] == verdicts
