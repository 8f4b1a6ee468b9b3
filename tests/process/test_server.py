import dataclasses
import http.client
import json
import re
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, cli, free_port, wait_until
from support.records import record, store_case
from trainmark.results.push import push_records
from trainmark.server.routes import LARGEST_REQUEST

AUTHORISED = {"Authorization": "Bearer secret"}


@pytest.fixture
def serve(background, monkeypatch):
    monkeypatch.setenv("TRAINMARK_SERVER_TOKEN", "secret")

    def start(port=0):
        server = background("serve", "team", f"--port={port}", as_json=False)
        server.await_text("the token")
        server.url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.read_text())[0]
        return server

    return start


def ask(server, route, body=None, headers=AUTHORISED):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("GET" if body is None else "POST", route, body, headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


@pytest.mark.usefixtures("numpy_backend")
def test_pushed_results_are_served_and_pushing_again_adds_nothing(serve):
    server = serve()
    assert "Nothing has been measured yet" in ask(server, "/", headers={})[1]
    assert (
        cli("run", "lenet", "--framework=numpy", *BRIEF_FLAGS, f"--post={server.url}").returncode
        == 0
    )
    store_case("trainmark-results", [1, 2])
    assert cli("push", server.url).stdout == "2 records stored, 1 there already\n"
    shown = json.loads(cli("show", "--json").stdout)
    assert json.loads(ask(server, "/api/results")[1]) == shown
    assert len(json.loads(ask(server, "/api/records")[1])["records"]) == 3
    assert "numpy trains" in ask(server, "/")[1]


def test_writing_needs_the_token_and_so_does_reading_under_another_name(serve):
    server = serve()
    store_case("trainmark-results", [1])
    refused = cli("push", server.url, TRAINMARK_SERVER_TOKEN="wrong")
    assert (refused.returncode, "answered 401" in refused.stderr) == (1, True)
    assert ask(server, "/api/records", b"[]", {})[0] == 401
    assert ask(server, "/api/records", headers={"Host": "example.test"})[0] == 401
    assert (
        ask(server, "/", headers={"Host": "example.test", "Authorization": "Basic OnNlY3JldA=="})[0]
        == 200
    )
    assert not trainmark.load("team")


def test_bad_pushes_store_nothing(serve):
    server, good = serve(), dataclasses.asdict(record(1.0))
    changes = [{"id": "../escape"}, {"format": 99}, {"created": "today"}, {"windows": []}]
    changes += [{"epoch_losses": [float("nan")]}, {"case": good["case"] | {"devices": 0}}]
    bodies = [json.dumps([good, good | change]) for change in changes]
    for body in [*bodies, "{", "7", "[" * 100_000]:
        assert ask(server, "/api/records", body)[0] == 422
    assert ask(server, "/api/records", b" " * (LARGEST_REQUEST + 1))[0] == 413
    assert not list(Path().rglob("*.json"))
    ask(server, "/api/records", json.dumps(good))
    _, answer = ask(server, "/api/records", json.dumps(good | {"label": "changed"}))
    assert json.loads(answer)["conflicts"] == [good["id"]]
    assert trainmark.load("team")[0].label is None


def test_dlbenchs_form_becomes_one_result(serve):
    server = serve()
    form = {"tool_name": "caffe", "network": "fcn5", "batch_size": "512", "gpu_count": "2"}
    form |= {
        "average_time": "0.25",
        "flag": "old",
        "device_name": "K80",
        "create_time": 1499330349000,
    }
    body = urllib.parse.urlencode({"data": json.dumps(form)})
    assert [ask(server, "/api/dlbench?token=secret", body, {})[0] for _ in range(2)] == [200, 200]
    (result,) = trainmark.load("team")
    assert (result.throughput.value, result.label, result.created[:4]) == (4096, "old", "2017")
    assert ask(server, "/api/dlbench", body.replace("0.25", "0"))[0] == 422
    assert ask(server, "/")[0] == 200


def test_twenty_clients_lose_and_duplicate_nothing_across_a_killed_server(serve):
    port = free_port()
    server = serve(port)
    shared = [record(1.0) for _ in range(5)]
    loads = [[*shared, *(record(1.0) for _ in range(20))] for _ in range(20)]
    with ThreadPoolExecutor(len(loads)) as pool:
        pushes = [
            pool.submit(lambda own: [push_records(server.url, [each]) for each in own], load)
            for load in loads
        ]
        wait_until(lambda: len(list(Path("team").glob("*.json"))) > 30)
        server.process.kill()
        server.process.wait()
        assert len(list(Path("team").glob("*.json"))) < 405
        serve(port)
        for push in pushes:
            push.result()
    stored = sorted(each.id for result in trainmark.load("team") for each in result.records)
    assert stored == sorted({each.id for load in loads for each in load})
    assert len(list(Path("team").glob("*.json"))) == 405
