"""A whole search by `trainmark tune`, with real workers."""

import json

import pytest

from support.commands import cli, cli_json
from support.faults import faulty_python, steps
from support.released import lost_fields

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_real_search_confirms_its_winner_and_finds_what_fits():
    python = f"--python=numpy={faulty_python(steps.slow, 0.05, 4)}"
    flags = ["--framework=numpy", "--device=cpu", "--compile=off", "--layout=nhwc", python]
    finished = cli(
        "tune", "lenet", *flags, "--batch-size=4,16", "--memory-cap=250M", "--budget=600", "--json"
    )
    printed = json.loads(finished.stdout)
    assert lost_fields("tune", printed) == []
    status, (found,) = finished.returncode, printed["results"]
    assert (status, found["case"]["batch_size"], found["runner_up"]["batch_size"]) == (0, 16, 4)
    assert found["confirmation"]["verdict"] == "faster"
    fits, too_large = found["capacity"]["fits"], found["capacity"]["too_large"]
    assert 100 < fits < too_large <= 1.02 * fits
    brief = ["--memory-cap=250M", "--repeats=1", "--steps=1", "--warmup=0"]
    batches = f"--batch-size={int(0.9 * fits)},{int(1.1 * too_large)}"
    _, results = cli_json("run", "lenet", *flags, *brief, batches)
    assert [result["status"] for result in results] == ["ok", "oom"]
