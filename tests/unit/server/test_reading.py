"""The reading routes' filters, pages and errors."""

import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient

from support.commands import ROOT
from support.nights import date_of, failed_start, night
from support.records import CASE, record
from trainmark.reporting.html.page import Paging
from trainmark.results.document import results_document
from trainmark.results.result import assemble
from trainmark.results.secrets import all_without_secrets, documents_without_secrets
from trainmark.results.store import Store, as_document
from trainmark.server import answers
from trainmark.server.routes import make_app


def write(*nights):
    for each in (each for records in nights for each in records):
        Path(f"store/{each.id}.json").write_text(json.dumps(as_document(each)))


@pytest.fixture
def client():
    Path("store").mkdir()
    app = make_app(Store("store"), "secret", True, lambda _: None)
    return TestClient(app, "http://localhost", raise_server_exceptions=False)


@pytest.fixture
def team(client):
    write(
        night(0, 100, label="nightly"),
        night(1, 101, label="nightly", host="node-b"),
        night(2, 102, label="it's <b>", case={"framework": "jax"}),
        night(3, 103, case={"model": "resnet20"}),
        failed_start(4, "node-b", label="nightly", status="oom"),
    )
    return client


def test_without_filters_the_json_is_that_of_a_plain_reading(client, monkeypatch):
    monkeypatch.setattr(answers, "_PIECE_BYTES", 1000)
    shutil.copytree(ROOT / "tests/fixtures/format-1-kinds", "store", dirs_exist_ok=True)
    cases = [replace(CASE, data=f"https://me:pw{n}@data.test/a") for n in range(2)]
    write([record(1.0, case=case, series=f"s{n}", position=n) for n, case in enumerate(cases)])
    stored = [(r, json.loads(content)) for r, content in Store("store").documents(pytest.fail)]
    records = client.get("/api/records").text
    assert records == json.dumps({"format": 1, "records": documents_without_secrets(stored)})
    assert "data.test/a (2)" in records
    results = assemble(all_without_secrets([each for each, _ in stored]))
    expected = {"format": 1, **results_document(results), "changes": []}
    assert client.get("/api/results").json() == json.loads(json.dumps(expected))


@pytest.mark.parametrize(
    ("query", "nights"),
    [
        ("label=nightly", [0, 1, 4]),
        ("label=it's <b>", [2]),
        ("label=' OR 1=1 --", []),
        ("model=resnet20", [3]),
        ("framework=jax", [2]),
        ("framework=PyTorch", [0, 1, 3, 4]),
        ("host=node-b", [1, 4]),
        ("host=node", []),
        ("status=oom,failed", [4]),
        ("run=run-0-node-a&run=run-3-node-a", [0, 3]),
        (f"since={date_of(1)}&until={date_of(3)}", [1, 2, 3]),
        (f"since={date_of(3)}T03:00:00+01:00", [3, 4]),
        (f"until={date_of(1)}T01:59:59Z", [0]),
        ("last=2", [3, 4]),
        ("last=2&label=nightly&status=ok", [0, 1]),
        ("_=123", [0, 1, 2, 3, 4]),
    ],
)
def test_a_filter_chooses_results_and_records_alike(team, query, nights):
    for name in ("results", "records"):
        found = team.get(f"/api/{name}?{query}").json()[name]
        assert sorted({each["created"][:10] for each in found}) == list(map(date_of, nights))


@pytest.mark.parametrize(("name", "total"), [("results", 3), ("records", 5)])
def test_pages_add_up_to_the_whole_and_their_links_keep_filter_and_token(team, name, total):
    found, address = [], f"/api/{name}?label=nightly&limit=2&token=secret"
    while address:
        page = team.get(address, headers={"Host": "example.test"}).json()
        assert (page["total"], len(page[name])) == (total, min(2, total - len(found)))
        found, address = found + page[name], page["next"]
    assert found == team.get(f"/api/{name}?label=nightly").json()[name]
    assert team.get(f"/api/{name}?offset=99").json()[name] == []


def test_the_report_tells_of_all_nights_and_pages_its_table_from_the_newest(client, monkeypatch):
    monkeypatch.setattr(answers, "report_page", spy := Mock(wraps=answers.report_page))
    write(*(nights := [night(n, 1000 if n < 10 else 700) for n in range(20)]))
    page = client.get("/?limit=4&offset=2&token=secret").text
    assert "30% slower" in page
    assert 'href="?limit=4&amp;token=secret&amp;offset=6' in page
    ids = frozenset(records[0].id for records in nights[14:18])
    link = "?limit=4&token=secret&offset="
    assert spy.call_args.kwargs["paging"] == Paging(ids, 2, 20, f"{link}0", f"{link}6")
    # The latest is read too, for the findings.
    assert len(spy.call_args.args[0]) == 5
    (change,) = client.get("/api/results?limit=1").json()["changes"]
    assert (change["created"][:10], round(change["ratio"]["value"], 2)) == (date_of(10), 0.7)


def test_a_push_and_a_deletion_show_in_the_next_answer(team):
    assert team.get("/api/results?offset=0").json()["total"] == 5
    sent = list(map(as_document, night(9, 100)))
    team.post("/api/records?token=secret", json=sent)
    assert team.get("/api/results?offset=0").json()["total"] == 6
    for each in sent:
        Path(f"store/{each['id']}.json").unlink()
    assert team.get("/api/results?offset=0").json()["total"] == 5


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("limit=0", "limit must be a whole number from 1, not '0'."),
        ("offset=-1", "offset must be a whole number from 0, not '-1'."),
        ("last=many", "last must be a whole number from 1, not 'many'."),
        (f"limit={'9' * 30}", "limit must be a whole number"),
        ("since=yesterday", "since must be a date or a time"),
        ("since=2026-02-01&until=2026-01-01", "is later than until"),
        ("status=fialed", "Did you mean 'failed'?"),
        ("modle=lenet&limit=5", "Did you mean 'model'?"),
        ("host=", "host needs a value"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(team, query, cause):
    for route in ("/api/results", "/api/records"):
        answer = team.get(f"{route}?{query}")
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)
    page = team.get(f"/?{query}")
    assert (page.status_code, page.text[:9], cause in page.text) == (422, "<!doctype", True)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("label=Nightly", "No result has the label 'Nightly'. Did you mean 'nightly'?"),
        ("label=<script>", "Choose from: 'nightly', \"it's <b>\"."),
        ("host=NODE-B", "Did you mean 'node-b'?"),
        ("model=resnet", "Did you mean 'resnet20'?"),
        ("since=2030-01-01", f"There are results from {date_of(0)} to {date_of(4)}."),
    ],
)
def test_a_filter_that_chooses_nothing_says_what_there_is(team, query, cause):
    page = team.get(f"/?{query}")
    assert (page.status_code, html.escape(cause, quote=False) in page.text) == (200, True)
    assert not re.search("<script|<b>|Nothing has been measured", page.text)
    assert cause in team.get(f"/api/records?{query}").json()["reason"]


def test_a_folder_of_damaged_records_is_not_called_empty(client):
    Path("store/one.json").write_text("{")
    assert "No record can be read: skipped store/one.json" in client.get("/").text


def test_every_route_says_that_the_folder_is_gone_and_answers_once_it_is_back(team):
    Path("store").rename("away")
    for route in ("/", "/api/results", "/api/records"):
        answer = team.get(route)
        assert (answer.status_code, "the folder store is gone" in answer.text) == (503, True)
        assert ("html" in answer.headers["content-type"]) == (route == "/")
    answer = team.post("/api/records?token=secret", json=as_document(record(1.0)))
    assert (answer.status_code, "that folder is gone" in answer.json()["detail"]) == (507, True)
    Path("away").rename("store")
    assert len(team.get("/api/results").json()["results"]) == 5


def test_an_unforeseen_error_gives_its_cause_without_secrets(team, monkeypatch):
    def fail(*_):
        raise RuntimeError("no luck with token=abc123xyz")

    monkeypatch.setattr(Store, "stamps", fail)
    for route in ("/", "/api/records"):
        answer = team.get(route)
        assert (answer.status_code, "no luck with token=***" in answer.text) == (500, True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("7", "send a record, or a list of them"),
        ('[{"format": 1}]', "record 1 of 1: it is not a trainmark record"),
        ("[", "it is not valid JSON (Expecting value: line 1 column 2 (char 1))"),
    ],
)
def test_a_refused_push_gets_its_cause_and_no_stray_quote(client, body, cause):
    answer = client.post("/api/records?token=secret", content=body)
    assert (answer.status_code, answer.json()) == (422, {"detail": cause})


def test_an_address_with_only_unknown_names_is_answered_as_by_the_first_release(team):
    assert team.get("/api/results?labels=x&modle=y").json() == team.get("/api/results").json()
