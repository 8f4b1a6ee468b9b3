"""The Python functions in a real Jupyter kernel."""

import re
from pathlib import Path

import nbformat
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

import trainmark
from support.commands import ROOT, is_alive

EXAMPLE = ROOT / "examples/notebook.ipynb"
SWEEP = (
    "trainmark.run('lenet', framework='numpy', batch_size=[2, 4], steps=3, warmup=1, repeats={})"
)


@pytest.fixture(autouse=True)
def without_the_users_jupyter(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


@pytest.fixture
def kernel(numpy_backend, without_the_users_jupyter):
    manager, client = start_new_kernel(startup_timeout=120)
    try:
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def execute(client, code, on_output=lambda message: None):
    """The cell's reply, and its outputs as (kind, content)."""
    outputs = []

    def hear(message):
        if message["msg_type"] not in ("status", "execute_input"):
            outputs.append((message["msg_type"], message["content"]))
            on_output(message["content"])

    return client.execute_interactive(code, output_hook=hear, timeout=120)["content"], outputs


def test_progress_is_live_and_an_interrupt_ends_the_workers_and_keeps_the_finished_repeats(kernel):
    manager, client = kernel
    started = []

    def interrupt_the_second_round(content):
        if not started and "repeat 2/500: warm-up" in content.get("data", {}).get("text/plain", ""):
            started.extend(psutil.Process(manager.provisioner.pid).children(recursive=True))
            manager.interrupt_kernel()

    execute(client, "import trainmark")
    reply, outputs = execute(client, SWEEP.format(500), interrupt_the_second_round)
    assert reply["ename"] == "KeyboardInterrupt"
    assert len(started) >= 3 and not any(map(is_alive, started))
    stored = trainmark.load()
    assert [(each.status, each.repeats >= 1) for each in stored] == [("ok", True)] * 2

    kinds, drawn = zip(*(each for each in outputs if "display" in each[0]), strict=True)
    assert kinds == ("display_data", *["update_display_data"] * (len(kinds) - 1))
    assert len({each["transient"]["display_id"] for each in drawn}) == 1
    texts = [each["data"]["text/plain"] for each in drawn]
    assert any(re.search(r"timing, step \d/3, [\d,.]+ samples/s", text) for text in texts)
    assert "<progress" in drawn[0]["data"]["text/html"]
    assert re.search(r"repeat 1/500: [\d,.]+ samples/s\n(.*\n)*Interrupted after", texts[-1])

    reply, outputs = execute(client, SWEEP.format(1))
    assert reply["status"] == "ok"
    kind, table = outputs[-1]
    assert (kind, table["data"]["text/html"].count("<tr>")) == ("execute_result", 3)
    assert "Samples/s" in table["data"]["text/plain"]
    assert not [content for kind, content in outputs if kind == "stream"]
    assert len(trainmark.load()) == 4


def test_the_example_is_stored_without_outputs():
    notebook = nbformat.read(EXAMPLE, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_the_example_runs():
    notebook = nbformat.read(EXAMPLE, as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    shown = [
        out.data for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert "Samples/s" in pages and "at a threshold of" in pages
    relu, mish = trainmark.load()
    assert (relu.status, relu.label, mish.status, mish.label) == ("ok", "relu", "ok", "mish")
    assert relu.loss.first != mish.loss.first
    assert "<html" in Path("trainmark-report.html").read_text()
