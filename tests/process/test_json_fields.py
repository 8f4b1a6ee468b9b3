"""What real runs print with `--json` still has every field that the release printed.

The tests of `tune` and `health`, which take longer, check their own.
"""

import json

import pytest

from support.commands import cli
from support.released import lost_fields

pytestmark = pytest.mark.usefixtures("numpy_backend")


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("verify", ""),
        ("ab", "--batch-size=2 --steps=2 --warmup=0 --budget=1 --b=--lr=0.002"),
    ],
    ids=["verify", "ab"],
)
def test_no_released_field_is_lost(command, flags):
    finished = cli(command, "lenet", "--framework=numpy", "--threads=1", *flags.split(), "--json")
    assert finished.stdout, finished.stderr
    assert lost_fields(command, json.loads(finished.stdout)) == []
