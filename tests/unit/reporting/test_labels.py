"""What people read as a case's name, and what trackers keep as one."""

import json
from dataclasses import replace

import pytest

import trainmark
from support.outputs import html_rows, markdown_rows, printed, result, terminal_rows
from support.records import CASE, HOST, store_case
from support.released import RECORDS
from trainmark.experiments.health_plan import choose_baseline
from trainmark.measuring.progress import Observer
from trainmark.planning.planned import Planned
from trainmark.planning.subjects import BuiltInModel
from trainmark.planning.topology import Topology
from trainmark.reporting.exports.trackers import as_bencher
from trainmark.reporting.health import print_health
from trainmark.reporting.results import print_results
from trainmark.results.health import Health

LASTING = "lenet torch cpu 1 host 1 device batch 10 fp32 adam lr 0.001 seed 0"


def to_target(*epochs):
    return [result(case={"target_accuracy": 0.9, "epochs": each}) for each in epochs]


def test_the_most_epochs_to_a_target_are_named_where_they_differ():
    names = [row["Case"] for row in terminal_rows(to_target(5, 30))]
    assert names == ["torch at most 5 epochs", "torch at most 30 epochs"]
    assert "at most 5 epochs" in html_rows(to_target(5, 30))[0]["Case"]


def test_shared_epochs_are_named_only_without_a_target():
    for results, is_named in ((to_target(5, 5), False), ([result(case={"epochs": 5})], True)):
        assert ("5 epochs" in printed(print_results, results)) == is_named
        assert ("5 epochs" in html_rows(results)[0]["Case"]) == is_named


def test_the_most_epochs_leave_the_trackers_names_alone():
    name = f"{LASTING} target 0.9"
    assert list(json.loads(as_bencher(to_target(5)))) == [name]
    both = json.loads(as_bencher(to_target(5, 30)))
    assert list(both) == [f"{name} epochs=5", f"{name} epochs=30"]
    assert list(json.loads(as_bencher([result(case={"epochs": 5})]))) == [f"{LASTING} 5 epochs"]


@pytest.mark.parametrize("rows_of", [terminal_rows, markdown_rows, html_rows])
def test_each_row_of_health_names_its_phase(rows_of):
    names = [row["Case"].replace(",", "") for row in rows_of(trainmark.load(RECORDS["health"]))]
    ends = [f"replica {n} {phase} on node-a" for n in (0, 1) for phase in ("alone", "together")]
    for name, end in zip(names, [*ends, "all-reduce within node-a"], strict=True):
        assert name.endswith(end)


def test_rows_of_health_tell_hosts_apart_and_a_gpu_is_still_called_one():
    results = [
        result(
            case={"device": "gpu", "device_ids": (number,)},
            environment=replace(HOST, host=host),
            settings={"health_phase": "alone"},
        )
        for host, number in [("a", 0), ("b", 0), ("b", 1)]
    ]
    assert [row["Case"] for row in terminal_rows(results)] == [
        "torch GPU 0 alone on a",
        "torch GPU 0 alone on b",
        "torch GPU 1 alone on b",
    ]


ON_PHOTOS = replace(CASE, layout="channels-last", image_size=64, data="/photos")
DESCRIBED = "lenet torch cpu 2 threads batch 10 fp32 channels-last 64 px /photos"


def test_the_title_of_health_names_the_layout_and_the_data():
    found = Health(case=ON_PHOTOS, devices=(), links=(), problems=())
    assert printed(print_health, found).splitlines()[0] == DESCRIBED


def test_a_baseline_of_other_work_is_refused_with_the_work_that_it_lacks():
    baseline = [result()]
    with pytest.raises(trainmark.InputError, match=f"no result of {DESCRIBED} on one device"):
        choose_baseline(baseline, planned(ON_PHOTOS), Observer())


def test_a_baseline_on_other_data_under_the_same_path_is_refused():
    store_case("sound", [100], data_fingerprint="before")
    baseline = trainmark.load("sound")
    assert choose_baseline(baseline, planned(CASE, data_fingerprint="before"), Observer())
    with pytest.raises(trainmark.InputError, match="on one device, since the data changed"):
        choose_baseline(baseline, planned(CASE, data_fingerprint="after"), Observer())


def planned(case, **fields):
    recipe = BuiltInModel("lenet").recipe
    return Planned(case=case, python="", topology=Topology(()), recipe=recipe, **fields)


def test_a_shortened_model_says_so_where_no_heading_does():
    shortened = [result(case={"layers": 2})]
    assert markdown_rows(shortened)[0]["Case"] == "lenet torch 2 layers"
    assert "2 layers" in html_rows(shortened)[0]["Case"]
