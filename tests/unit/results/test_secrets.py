"""Records that were stored with their secrets, as the release stored them."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import trainmark
from support.records import CASE, HOST, record, store_case
from support.released import invoke, printed_json
from trainmark.results.differences import differences
from trainmark.results.health import find_baseline
from trainmark.results.secrets import documents_without_secrets, stored_case, stored_cases
from trainmark.results.selection import Selection, select
from trainmark.results.store import Store, parse_record
from trainmark.worker.failures import as_failure

URL = "https://data.test/a"
OLD_HOST = replace(HOST, variables={"OMP_NUM_THREADS": "2", "TORCH_HUB_LOGIN": "s3cret"})


def with_token(token):
    return {"data": f"{URL}?token={token}"}


def test_no_output_of_old_records_has_their_secrets_and_their_files_stay():
    old = {"case": with_token("s3cret"), "environment": OLD_HOST, "label": "me:s3cret@db"}
    old |= {"warnings": ("AccountKey=s3cret",), "settings": {"api_key": "s3cret"}}
    store_case("old", [1, 2], **old, flags={"python": "/a?sig=s3cret"})
    store_case("old", [1], "later", **old, status="failed", reason="at ftp://me:s3cret@db")
    files = {path: path.read_bytes() for path in Path("old").glob("*.json")}
    formats = "csv json markdown bencher github-action-benchmark dllogger mlperf"
    commands = [["show"], ["show", "--json"], ["report", "--output=-"], ["compare", "old"]]
    for command in commands + [["export", f"--format={each}"] for each in formats.split()]:
        printed = invoke(*command, "old")
        assert printed.stdout or printed.stderr
        assert "s3cret" not in printed.stdout + printed.stderr, command
    host = printed_json("show", "old", "--json", "--label=me:s3cret@db")["results"][0][
        "environment"
    ]
    assert host["variables"] == {"OMP_NUM_THREADS": "2"}
    assert host["other_variables"] == ["TORCH_HUB_LOGIN"]
    assert files == {path: path.read_bytes() for path in Path("old").glob("*.json")}
    assert trainmark.load("old")[0].environment == OLD_HOST


def test_an_old_record_compares_with_a_new_one_of_the_same_case():
    host = replace(HOST, variables={"OMP_NUM_THREADS": "2"}, other_variables=("TORCH_HUB_LOGIN",))
    store_case("old", [100, 100.1, 99.9], case=with_token("s3cret"), environment=OLD_HOST)
    store_case("new", [100, 100.1, 99.9], "later", case={"data": URL}, environment=host)
    (found,) = printed_json("compare", "old", "new", "--json")["results"]
    assert (found["verdict"], found["differences"]) == ("same", [])
    assert differences(record(1, environment=OLD_HOST), record(1, environment=host)) == ()


def test_an_old_baseline_holds_under_a_new_token():
    store_case("old", [100], case=with_token("s3cret"))
    baseline = find_baseline(
        select(Store("old"), Selection(), print), replace(CASE, **with_token("rotated"))
    )
    assert baseline.alone == pytest.approx(100)


def test_cases_that_differ_only_in_a_secret_stay_apart():
    plan = [replace(CASE, data=data) for data in (f"{URL}?token=a", URL, f"{URL}?token=b")]
    assert [case.data for case in stored_cases(plan).values()] == [f"{URL} (2)", URL, f"{URL} (3)"]
    for folder in ("old", "new"):
        for position, rate in enumerate([100, 10]):
            case = with_token(f"s3cret{position}{folder}")
            store_case(folder, [rate, rate * 1.001], folder, case=case, position=position)
    found = printed_json("compare", "old", "new", "--json")["results"]
    assert [(each["case"]["data"], each["verdict"]) for each in found] == [
        (URL, "same"),
        (f"{URL} (2)", "same"),
    ]


def test_a_document_loses_its_secrets_and_keeps_a_later_versions_fields():
    old = asdict(record(1, environment=OLD_HOST, other_environments=(OLD_HOST,)))
    old["environment"]["later"], old["later"] = 1, "me:s3cret@db"
    text = json.dumps(old)
    (found,) = documents_without_secrets([(parse_record(text.encode()), json.loads(text))])
    assert "s3cret" not in json.dumps(found)
    assert (found["later"], found["environment"]["later"]) == ("db", 1)


def test_a_long_message_is_not_cut_within_a_login():
    error = OSError(f"{'x' * 110} https://me:{'s3cret' * 60}@data.test/a {'y' * 100}")
    assert "s3cret" not in as_failure(error, None, runs_own_code=False).reason


def test_printed_errors_and_plans_have_no_secrets(monkeypatch):
    run = ["run", "lenet", "--framework=torch", "--device=cpu", f"--data={URL}?token=s3cret"]

    def crash(*_):
        raise RuntimeError(f"at {URL}?token=s3cret")

    printed = [invoke(*run, *more) for more in ([], ["--dry-run"], ["--dry-run", "--json"])]
    monkeypatch.setattr("trainmark.cli.run.main", crash)
    printed.append(invoke(*run))
    assert [each.status for each in printed] == [2, 0, 0, 1]
    for each in printed:
        assert "data.test/a" in each.stdout + each.stderr
        assert "s3cret" not in each.stdout + each.stderr


@pytest.mark.parametrize(
    ("name", "first", "second", "is_same_case"),
    [
        ("pool_token", "cls", "mean", False),
        ("arch", "vit:small@224", "vit:large@224", False),
        ("arch", "vit:small@v2", "vit:large@v2", False),
        ("hf_token", "a1" * 10, "b2" * 10, True),
        ("password", "one", "two", True),
        ("store", "me:one@db.test", "me:two@db.test", True),
    ],
)
def test_a_parameter_that_only_looks_secret_still_tells_runs_apart(
    name, first, second, is_same_case
):
    a, b = (stored_case(replace(CASE, set={name: value})) for value in (first, second))
    assert (a == b, stored_case(a)) == (is_same_case, a)
