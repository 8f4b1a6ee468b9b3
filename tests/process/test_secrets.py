"""Planted secrets, looked for in all that a run writes, prints and sends."""

import json
import re
import urllib.request
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY, cli
from support.datasets import write_idx
from support.records import HOST, store_case
from trainmark.results.store import Store

pytestmark = pytest.mark.usefixtures("numpy_backend")

MODEL = """
import os, sys
from trainmark.layers import Dense, Flatten, Sequential

def net(input_shape=(4, 4, 1), classes=10):
    print("fetching https://me:s3/cret@data.test/a?sig=s3cret")
    return Sequential(Flatten(), Dense(16, classes))
"""
FAULT = """
from support.numpy_backend.trainer import NumpyTrainer

def step(self, batch):
    raise OSError("me:s3cret@db refused AccountKey=s3cret==")

NumpyTrainer.step = step
"""


def leaks(*folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [path for path in files if re.search(b"s3/?cret", path.read_bytes())]


@pytest.fixture
def server(background, monkeypatch):
    monkeypatch.setenv("TRAINMARK_SERVER_TOKEN", "for-writing")
    started = background("serve", "team", "--port=0", as_json=False)
    started.await_text("the token")
    return re.search(r"http://127\.0\.0\.1:\d+", started.stderr.read_text())[0]


def test_nothing_stored_printed_or_posted_has_a_secret(server):
    Path("good.py").write_text(MODEL)
    Path("bad.py").write_text(MODEL + FAULT)
    variables = {"TORCH_HUB_PAT": "s3cret", "NCCL_STORE": "s3cret", "XLA_FLAGS": "--token=s3cret"}
    flags = ["--framework=numpy", "--label=me:s3cret@db", f"--post={server}", *BRIEF_FLAGS]
    finished = cli("run", "good.py:net,bad.py:net", *flags, "--json", **variables)
    good, bad = json.loads(finished.stdout)["results"]
    assert (good["status"], bad["status"]) == ("ok", "failed")
    assert 'raise OSError("db refused AccountKey=***")' in bad["reason"]
    assert {"NCCL_STORE", "TORCH_HUB_PAT"} <= set(good["environment"]["other_variables"])
    logs = "".join(path.read_text() for path in Path("trainmark-results/logs").iterdir())
    assert "fetching https://data.test/a\n" in logs
    assert "s3cret" not in finished.stdout + finished.stderr
    assert leaks("trainmark-results", "team") == []
    assert cli("push", server).stdout == "0 records stored, 2 there already\n"


def test_old_records_reach_and_leave_a_server_without_their_secrets(server):
    old = {"environment": replace(HOST, variables={"NCCL_STORE": "s3cret"})}
    for folder in ("pushed", "posted"):
        for position in range(2):
            case = {"data": f"/a?token=s3cret{position}"}
            store_case(folder, [1], folder, case=case, position=position, **old)
    assert cli("push", server, "pushed").stdout == "2 records stored, 0 there already\n"
    # As an older client sends them.
    body = json.dumps([asdict(each) for each in Store("posted").read(print)]).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{server}/api/records?token=for-writing", body) as answer:
        assert json.load(answer)["stored"] == 2
    assert leaks("team") == []

    # As an older server stored them.
    for path in Path("pushed").glob("*.json"):
        Path("team", path.name).write_bytes(path.read_bytes())
    assert cli("push", server, "pushed").stdout == "0 records stored, 2 there already\n"
    for route in ("/", "/api/results", "/api/records"):
        with opener.open(server + route) as answer:
            assert b"s3cret" not in answer.read()


def test_an_old_record_resumes_after_its_secrets_were_rotated(monkeypatch):
    for token in ("s3cret", "rotated"):
        write_idx(f"digits?token={token}")
    options = {**BRIEFLY, "framework": "numpy", "resume": True}
    monkeypatch.setenv("NCCL_STORE", "s3cret")
    (first,) = trainmark.run("lenet", data="digits?token=s3cret", **options)
    assert (first.status, leaks("trainmark-results")) == ("ok", [])

    (path,) = Path("trainmark-results").glob("*.json")
    old = json.loads(path.read_text())
    old["case"]["data"] += "?token=s3cret"
    old["environment"]["variables"]["NCCL_STORE"] = "s3cret"
    del old["environment"]["other_variables"]
    path.write_text(json.dumps(old))
    monkeypatch.setenv("NCCL_STORE", "rotated")
    (second,) = trainmark.run("lenet", data="digits?token=rotated", **options | {"repeats": 2})
    assert (second.repeats, second.records[0].id) == (2, first.records[0].id)
    assert "s3cret" not in repr(second.records)

    entries = (
        f'[[cases]]\nmodel = "lenet"\ndata = "digits?token={token}"\n'
        for token in ("rotated", "s3cret")
    )
    Path("both.toml").write_text("".join(entries))
    for _ in range(2):
        both = trainmark.run("both.toml", **options)
        assert [Path(each.case.data).name for each in both] == ["digits", "digits (2)"]
    assert len(list(Path("trainmark-results").glob("*.json"))) == 3
