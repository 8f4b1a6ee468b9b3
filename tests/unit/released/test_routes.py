"""The release's server routes."""

import json
import socket
import threading

import pytest
import uvicorn
from fastapi.testclient import TestClient

from support.released import RECORDS, lost_fields, lost_values, printed_json, released
from trainmark.results.store import Store
from trainmark.server.routes import make_app

ROUTES = released("routes")
TOKEN = {"Authorization": "Bearer secret"}
FORM = {
    "tool_name": "caffe",
    "network": "fcn5",
    "batch_size": 64,
    "average_time": 0.5,
    "create_time": 1_500_000_000_000,
}


@pytest.fixture
def client(tmp_path):
    return TestClient(make_app(Store(tmp_path), "secret", False, pytest.fail))


@pytest.fixture
def stored():
    return [json.loads(path.read_text()) for path in RECORDS["replicas"].glob("*.json")]


@pytest.mark.parametrize(("route", "expected"), ROUTES.items())
def test_a_route_answers_as_it_did_and_only_with_the_token(client, stored, route, expected):
    method, path = route.split()
    client.post("/api/records", json=stored, headers=TOKEN)
    body = {"json": stored} if path == "/api/records" else {"data": {"data": json.dumps(FORM)}}
    body = body if method == "POST" else {}
    assert client.request(method, path, **body).status_code == expected["without_token"]
    answer = client.request(method, path, headers=TOKEN, **body)
    assert answer.status_code == expected["status"]
    assert answer.headers["content-type"] == expected["type"]
    if expected["type"] == "application/json":
        assert lost_fields(route, answer.json()) == []


def test_pushed_records_come_back_whole_and_can_be_chosen_by_label(client, stored):
    assert (
        client.post("/api/records", json={"records": stored}, headers=TOKEN).json()["stored"] == 1
    )
    assert client.get("/api/records", headers=TOKEN).json()["records"] == stored
    results = client.get("/api/results", headers=TOKEN).json()
    assert lost_values(released("show-replicas"), results) == []
    for name in ("records", "results"):
        assert client.get(f"/api/{name}?label=other", headers=TOKEN).json()[name] == []


def test_push_keeps_its_fields(client):
    server = uvicorn.Server(uvicorn.Config(client.app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            counts = printed_json("push", url, RECORDS["replicas"], "--token=secret", "--json")
        finally:
            server.should_exit = True
            thread.join()
    assert lost_fields("push", counts) == []
