"""`load`, `compare` and `report`, against their commands."""

import json
import pickle
from pathlib import Path

import pytest

import trainmark
from support.in_process import cli
from support.nights import date_of, night
from support.parity import unlike
from support.records import store_case
from support.released import RECORDS
from support.stores import saved

STEADY = [100, 100.5, 99.5]


def printed(*words):
    return json.loads(cli(*words, "--json").stdout)


@pytest.mark.parametrize("kind", RECORDS)
def test_load_gives_what_show_prints(kind):
    document, results = printed("show", RECORDS[kind]), trainmark.load(RECORDS[kind])
    assert unlike(document, results) == []
    assert json.loads(json.dumps(results.to_dict())).items() <= document.items()


def test_the_list_has_the_changes_of_its_histories():
    saved("all", *(each for n in range(20) for each in night(n, 100 if n < 10 else 80)))
    (change,) = trainmark.load("all").changes
    assert (change.verdict, change.created[:10]) == ("slower", date_of(10))
    assert unlike(printed("show", "all"), trainmark.load("all")) == []
    assert trainmark.run("lenet", framework="torch", dry_run=True).changes == []


def test_load_chooses_by_label_framework_and_last():
    store_case("all", [1], "first", label="old")
    store_case("all", [2], "first", {"framework": "jax"}, label="old")
    store_case("all", [3], "second", label="new")

    def rates(**chosen):
        return [round(each.throughput.value) for each in trainmark.load("all", **chosen)]

    assert (rates(), rates(label="old"), rates(last=1)) == ([1, 2, 3], [1, 2], [3])
    assert rates(framework="jax") == rates(framework=["JAX"]) == [2]
    assert rates(framework="pytorch,jax") == [1, 2, 3]
    with pytest.raises(trainmark.InputError, match="Did you mean 'torch'"):
        rates(framework="torh")
    with pytest.warns(UserWarning, match="Did you mean 'old'"):
        assert rates(label="Old") == []


def test_compare_gives_what_its_command_prints_and_does_not_exit(capsys):
    store_case("base", STEADY, price=2.0)
    store_case("new", [0.8 * rate for rate in STEADY], price=1.0)
    store_case("new", STEADY, case={"framework": "jax"})
    found = trainmark.compare(Path("base"), "new", threshold=10)
    assert capsys.readouterr() == ("", "")
    (only,) = found
    assert (only.verdict, found.threshold, found.score) == ("slower", 0.1, None)
    assert (only.ratio.value, only.per_dollar) == pytest.approx((0.8, 1.6))
    assert [case.framework for case in found.added] == ["jax"]
    words = ["compare", "base", "new", "--threshold=10"]
    assert unlike(printed(*words), found) == []
    assert found.to_markdown() == cli(*words, "--markdown").stdout
    assert "1 slower, at a threshold of 10%" in found._repr_html_()
    for copy in (found[:], pickle.loads(pickle.dumps(found))):
        assert copy.to_dict() == found.to_dict()
    assert trainmark.compare("base", "new", threshold=30)[0].verdict == "same"


def test_compare_takes_two_labels_of_one_folder():
    store_case("all", STEADY, "first", label="before")
    store_case("all", [2 * rate for rate in STEADY], "second", label="after")
    (found,) = trainmark.compare("all", "all", base_label="before", new_label="after")
    assert found.ratio.value == pytest.approx(2)


def test_a_damaged_record_is_a_warning():
    store_case("base", STEADY)
    Path("base/broken.json").write_text("{")
    with pytest.warns(UserWarning, match="skipped base/broken.json"):
        assert len(trainmark.load("base")) == 1


def test_report_writes_the_file_and_returns_its_path(capsys):
    store_case("trainmark-results", STEADY, "first", label="kept-label")
    store_case("trainmark-results", STEADY, "second", label="other-label")
    assert trainmark.report() == Path("trainmark-report.html")
    assert "other-label" in Path("trainmark-report.html").read_text()
    page = trainmark.report(Path("trainmark-results"), output=Path("a/b.html"), label="kept-label")
    assert "kept-label" in page.read_text() and "other-label" not in page.read_text()
    assert capsys.readouterr() == ("", "")
    with pytest.raises(trainmark.InputError, match="No matching results"):
        trainmark.report(label="none")
