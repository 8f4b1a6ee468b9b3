"""Records that the release stored, and what it made of them."""

import csv
import io
import json

import pytest

import trainmark
from support.released import RECORDS, invoke, lost_values, printed_json, released

each_kind = pytest.mark.parametrize("kind", RECORDS)


@each_kind
def test_every_stored_value_survives_loading(kind):
    stored = {path.stem: json.loads(path.read_text()) for path in RECORDS[kind].glob("*.json")}
    loaded = {each.id: each for result in trainmark.load(RECORDS[kind]) for each in result.records}
    assert stored
    assert lost_values(stored, loaded) == []


@each_kind
def test_show_gives_the_same_fields_and_values(kind):
    shown = printed_json("show", RECORDS[kind], "--json")
    assert lost_values(released(f"show-{kind}"), shown) == []


@each_kind
def test_load_gives_the_same_values_as_attributes_and_as_a_dictionary(kind):
    expected, results = released(f"show-{kind}")["results"], trainmark.load(RECORDS[kind])
    assert lost_values(expected, results) == []
    assert lost_values(expected, [result.to_dict() for result in results]) == []


@each_kind
def test_csv_keeps_its_columns_in_their_positions(kind):
    expected = released("csv-columns")
    header, *rows = csv.reader(io.StringIO(invoke("export", RECORDS[kind]).stdout))
    assert header[: len(expected)] == expected
    results = released(f"show-{kind}")["results"]
    for row, result in zip(rows, results, strict=True):
        cells = dict(zip(header, row, strict=True))
        assert (cells["model"], cells["status"]) == (result["case"]["model"], result["status"])


@each_kind
def test_bencher_keeps_its_names_and_figures(kind):
    exported = printed_json("export", RECORDS[kind], "--format=bencher")
    expected = released("trackers")[kind]["bencher"]
    assert exported.keys() == expected.keys()
    assert lost_values(expected, exported) == []


@each_kind
@pytest.mark.parametrize("metric", ["throughput", "costs"])
def test_github_action_benchmark_keeps_its_names_and_figures(kind, metric):
    flags = "--format=github-action-benchmark", f"--metric={metric}"
    exported = {each["name"]: each for each in printed_json("export", RECORDS[kind], *flags)}
    assert lost_values(released("trackers")[kind][metric], exported) == []
