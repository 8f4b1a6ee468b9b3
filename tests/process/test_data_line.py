"""The line that says what was recognised, and a worker's own reading of a table."""

import json
from pathlib import Path

import pytest

from support.commands import cli
from support.datasets import write_files, write_idx
from support.formats import jpeg

pytestmark = pytest.mark.usefixtures("numpy_backend")
LENET = ["lenet", "--framework=numpy", "--device=cpu", "--batch-size=1", "--data=set", "--json"]


def data_lines(finished):
    return [line for line in finished.stderr.splitlines() if line.startswith("data: ")]


def test_run_trains_on_what_it_says_that_it_found():
    images = {f"download/images/i{number}.jpg": jpeg() for number in range(6)}
    table = "id,label,split\ni0,a,train\ni1,b,train\ni2,a,train\ni3,b,val\ni4,a,val\n"
    write_files("set", images | {"download/labels.csv": table})
    finished = cli("run", *LENET, "--epochs=1", "--warmup=1", "--repeats=2")
    (result,) = json.loads(finished.stdout)["results"]
    assert (result["status"], result["samples"]) == ("ok", 3 * 2)
    assert data_lines(finished) == [
        f"data: {Path('set').absolute()} is image-list, 3 training and 2 test images, 2 classes; "
        "`trainmark data show` lists 1 left out"
    ]


@pytest.mark.parametrize(
    "command",
    [
        ["ab", "--a=--lr 0.001", "--b=--lr 0.002", "--steps=1", "--warmup=1"],
        ["tune", "--precision=fp32", "--compile=off"],
    ],
    ids=["ab", "tune"],
)
def test_other_commands_say_it_once_too(command):
    write_idx("set", train=12, test=5)
    finished = cli(*command, *LENET, "--budget=0.1")
    (line,) = data_lines(finished)
    assert line.endswith("is idx, 12 training and 5 test images, 4 classes")
